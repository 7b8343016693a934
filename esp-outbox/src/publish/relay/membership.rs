//! A relay's place among the relays.

use std::sync::atomic::AtomicU64;

use super::fitness::Fitness;
use super::leases::Tenure;

/// What the loop and the keeping of its leases tell each other.
#[derive(Default)]
pub(super) struct Membership {
    pub(super) tenure: Tenure,
    /// The shards of which it has rows in hand.
    pub(super) busy: AtomicU64,
    pub(super) fitness: Fitness,
}
