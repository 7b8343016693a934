//! Ruling on proposals.
//!
//! `assess` makes one ruling and what follows from it. `queue` keeps what waits for people, who answer
//! through `escalations` and `approvals`, and `deadlines` ends what nobody answers.

pub(crate) mod approvals;
pub(crate) mod assess;
mod deadlines;
pub(crate) mod escalations;
pub(crate) mod handle;
mod queue;
mod rule;

pub use handle::{Evaluator, Ruler};
