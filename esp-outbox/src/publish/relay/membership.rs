//! What the relay's loop and its upkeep tell each other.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use tokio::sync::Notify;

use super::fitness::Fitness;
use super::floor::Floor;
use super::leases::{Shards, Tenure};

#[derive(Default)]
pub(super) struct Membership {
    /// Its name among the relays.
    pub(super) name: String,
    pub(super) tenure: Tenure,
    /// The shards of which it has rows in hand.
    pub(super) busy: AtomicU64,
    pub(super) fitness: Fitness,
    pub(super) floor: Floor,
    /// Says that there are other relays.
    pub(super) has_company: Notify,
    /// Whether it hears their wake-ups, and whether any of them hears its own.
    pub(super) listens: AtomicBool,
    pub(super) do_others_listen: AtomicBool,
    /// Says that one of them has seen a row for it.
    pub(super) is_called: Notify,
    /// Their shards in which it has seen new rows.
    pub(super) to_wake: AtomicU64,
    pub(super) has_some_to_wake: Notify,
}

impl Membership {
    pub(super) fn new() -> Self {
        Self {
            name: uuid::Uuid::now_v7().to_string(),
            ..Self::default()
        }
    }

    pub(super) fn wake_holders_of(&self, shards: Shards) {
        if shards != Shards::default() {
            self.to_wake.fetch_or(shards.0, Relaxed);
            self.has_some_to_wake.notify_one();
        }
    }
}
