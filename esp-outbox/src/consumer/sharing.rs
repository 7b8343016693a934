//! How many events share a transaction.
//!
//! Sharing saves a commit for each event. But a long transaction makes its events wait for each
//! other, and handlers that lock the same rows deadlock when they share.

use std::time::Duration;

use tokio::time::Instant;

/// How long a shared transaction should take at most.
const TARGET: Duration = Duration::from_millis(250);
/// How long nothing is shared after a deadlock, each of which costs PostgreSQL a second to find.
const REST: Duration = Duration::from_secs(300);

/// How a transaction went.
#[derive(Debug, Clone, Copy)]
pub(super) enum Report {
    Committed {
        events: usize,
        took: Duration,
    },
    /// Several events shared it, and it lost to another transaction.
    Clashed,
}

pub(super) struct Sharing {
    most: usize,
    fitting: usize,
    alone_until: Option<Instant>,
}

impl Sharing {
    pub(super) fn new(most: usize) -> Self {
        Self {
            most,
            fitting: most.min(4),
            alone_until: None,
        }
    }

    pub(super) fn limit(&self, now: Instant) -> usize {
        if self.alone_until.is_some_and(|until| now < until) {
            1
        } else {
            self.fitting
        }
    }

    /// Says whether this report is what ended the sharing.
    pub(super) fn learn(&mut self, report: Report, now: Instant) -> bool {
        match report {
            Report::Committed { events, took } => {
                let fit = TARGET.as_micros() * events as u128 / took.as_micros().max(1);
                let fit = usize::try_from(fit).unwrap_or(usize::MAX);
                self.fitting = fit.min(self.fitting.saturating_mul(2)).clamp(1, self.most);
                false
            }
            Report::Clashed => self
                .alone_until
                .replace(now + REST)
                .is_none_or(|until| until <= now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(sharing: &mut Sharing, each: Duration, now: Instant) -> usize {
        for _ in 0..10 {
            let events = sharing.limit(now);
            sharing.learn(
                Report::Committed {
                    events,
                    took: each * events as u32,
                },
                now,
            );
        }
        sharing.limit(now)
    }

    #[test]
    fn quick_handlers_share_fully_slow_ones_less_and_clashing_ones_not_for_a_while() {
        let (mut sharing, now) = (Sharing::new(100), Instant::now());
        assert_eq!(settle(&mut sharing, Duration::from_micros(100), now), 100);
        assert_eq!(settle(&mut sharing, Duration::from_millis(50), now), 5);
        assert_eq!(settle(&mut sharing, Duration::from_secs(1), now), 1);

        assert!(sharing.learn(Report::Clashed, now) && !sharing.learn(Report::Clashed, now));
        assert_eq!(settle(&mut sharing, Duration::from_micros(100), now), 1);
        assert_eq!(sharing.limit(now + REST), 100);
    }
}
