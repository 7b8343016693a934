//! Reading ahead for retractions and refusals, so that a gate which is behind executes nothing that
//! has been withdrawn.
//!
//! Each replica reads every partition, apart from its consumer and only while it has something to
//! execute. It keeps what it finds in `memory` and then in the database, with how far it has read. A
//! transaction sees what was stored before it began, and asks the memory for the rest.

pub(super) mod log;
pub(super) mod memory;
mod read;
mod store;
mod unverified;
