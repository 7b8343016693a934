//! The ledger's statements. In each, `$1` is the executor and `$2` the action.

mod facts;
mod read;
mod scope;
mod write;

pub(super) use facts::{Snapshot, check_key_fields, lock, read_facts};
pub(super) use read::{OfKey, of_key, states, unsettled};
pub(super) use scope::{reference, scoped};
pub(super) use write::{
    Change, attach_ruling, give_back, has_committed, insert, remove, update, use_up,
};
