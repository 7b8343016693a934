//! How long to wait before trying again.

use std::time::Duration;

/// A wait that doubles up to a cap.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Backoff {
    /// For a server that is down: quick after a blip, and never far behind its return.
    pub(crate) const OUTAGE: Self = Self {
        first: Duration::from_millis(50),
        longest: Duration::from_secs(5),
    };

    /// The wait after this many failures in a row, less up to a quarter so that replicas spread out.
    pub(crate) fn after(self, failures: u32) -> Duration {
        let doubled = self
            .first
            .saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        let wait = bounded(doubled.min(self.longest));
        wait - (wait / 400) * fastrand::u32(..100)
    }
}

/// Caps a user's duration, so that adding it to an instant cannot overflow.
pub(crate) fn bounded(duration: Duration) -> Duration {
    duration.min(Duration::from_secs(365 * 24 * 3600))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_cap_and_never_overflow() {
        let within = |failures, most: u64| {
            let wait = Backoff::OUTAGE.after(failures);
            let most = Duration::from_millis(most);
            (most * 3 / 4..=most).contains(&wait)
        };
        assert!(within(1, 50) && within(2, 100) && within(3, 200));
        assert!(within(u32::MAX, 5000));
    }
}
