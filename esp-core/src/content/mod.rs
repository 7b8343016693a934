//! The content that the library defines for four of the classes. A team declares an event of one
//! of them as a newtype, on a product of its own.

mod proposal;
mod revision;

pub use proposal::ProposedAction;
pub(crate) use proposal::holds_proposal;
pub use revision::Revision;
