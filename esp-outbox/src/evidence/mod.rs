//! Showing what happened: the archive, context assembly and reconciliation.

pub mod archive;
pub mod reconciliation;
