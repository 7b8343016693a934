//! The ledger's statements. In each, `$1` is the executor and `$2` the action.

#[macro_use]
mod scope;
mod declared;
mod facts;
#[macro_use]
mod read;
mod search;
mod write;

pub(super) use declared::{check_budgets, check_key_fields};
pub(super) use facts::{Snapshot, lock, read_facts};
pub(super) use read::{OfKey, of_key, ruling_standings, states, unsettled};
pub(super) use scope::{reference, scoped};
pub(super) use write::{
    Change, attach_ruling, give_back, has_committed, insert, note_reserved, remove, update, use_up,
    withdraw,
};
