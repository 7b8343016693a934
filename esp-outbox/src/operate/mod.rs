//! The top floor: what an operator is shown of all the floors below.

pub(crate) mod backlog;
pub(crate) mod interventions;
pub(crate) mod status;
