//! Proposing for callers who may send a request twice, and who want to know how it ended.
//!
//! A [`Proposer`] writes each proposal to the outbox together with a row of its own. A consumer that
//! [follows](crate::ConsumerBuilder::follow) it keeps that row up to date, so any replica can answer.

mod content;
mod follow;
mod handle;
mod proposal;
mod table;

pub use handle::Proposer;
pub use proposal::{Caller, Proposal, ProposalRequest, Proposed, State};
