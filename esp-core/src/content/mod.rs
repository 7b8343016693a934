//! The content that the library defines for proposals and revisions. A team declares such an
//! event as a newtype, on a product of its own.

mod proposal;
mod revision;

pub use proposal::{ProposedAction, Proposes};
pub(crate) use proposal::{check_action, holds_proposal};
pub use revision::{Retraction, Revision};
