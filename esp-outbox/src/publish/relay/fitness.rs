//! Whether a relay can reach the broker, and so deserves its shards.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Since when sends have failed with no acknowledgement among them.
#[derive(Default)]
pub(super) struct Fitness(Mutex<Option<Instant>>);

impl Fitness {
    pub(super) fn learn(&self, any_acknowledged: bool, any_failed: bool, now: Instant) {
        let mut failing_since = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if any_acknowledged {
            *failing_since = None;
        } else if any_failed {
            failing_since.get_or_insert(now);
        }
    }

    pub(super) fn is_failing(&self) -> bool {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some()
    }

    /// It is unfit after failing for one lease. With no shards it cannot learn that the fault has
    /// gone, so after seven more it is given another try.
    pub(super) fn is_fit(&self, lease: Duration, now: Instant) -> bool {
        let mut failing_since = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        failing_since.take_if(|since| now.saturating_duration_since(*since) > lease * 8);
        failing_since.is_none_or(|since| now.saturating_duration_since(since) <= lease)
    }
}
