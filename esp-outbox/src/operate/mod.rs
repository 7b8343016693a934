//! The top floor: what an operator is shown of all the floors below.

mod backlog;
pub(crate) mod erasure;
pub(crate) mod interventions;
mod open;
pub mod personal;
pub(crate) mod remedies;
pub(crate) mod status;
