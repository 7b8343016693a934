//! The ledger's statements. In each, `$1` is the executor and `$2` the action.

#[macro_use]
mod scope;
mod facts;
mod read;
mod write;

pub(super) use facts::{Snapshot, check_key_fields, lock, read_facts};
pub(super) use read::{OfKey, of_key, ruling_standings, states, unsettled};
pub(super) use scope::{reference, scoped};
pub(super) use write::{
    Change, attach_ruling, give_back, has_committed, insert, note_reserved, remove, update, use_up,
    withdraw,
};
