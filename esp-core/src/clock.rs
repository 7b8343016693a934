//! Letting a test's time pass without waiting for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use chrono::{DateTime, TimeDelta, Utc};

/// How far a deployment is ahead of the real time. Only the testkit moves it, and only forwards, so
/// at a gate it can make a ruling expire and never make one last.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    micros: Arc<AtomicI64>,
}

impl Clock {
    /// Moves it, and its clones, on.
    pub fn advance(&self, by: std::time::Duration) {
        let by = i64::try_from(by.as_micros()).unwrap_or(i64::MAX);
        let _ = (self.micros).fetch_update(Relaxed, Relaxed, |it| Some(it.saturating_add(by)));
    }

    /// How far it has been moved.
    pub fn ahead(&self) -> std::time::Duration {
        std::time::Duration::from_micros(self.micros.load(Relaxed).unsigned_abs())
    }

    /// What it shows when the real time is `now`.
    #[inline]
    pub fn at(&self, now: DateTime<Utc>) -> DateTime<Utc> {
        match self.micros.load(Relaxed) {
            0 => now,
            ahead => (now.checked_add_signed(TimeDelta::microseconds(ahead)))
                .unwrap_or(DateTime::<Utc>::MAX_UTC),
        }
    }
}
