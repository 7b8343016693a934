//! The commands for personal data.

pub(super) mod erase;
pub(super) mod flags;
pub(super) mod key_store;
pub(super) mod opening;
