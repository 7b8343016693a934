//! How often the relay lists the outbox.

use std::time::Duration;

use tokio::time::Instant;

use crate::backoff::Backoff;

/// A listing of this many rows is of a backlog.
pub(super) const BACKLOG: usize = 1000;
/// How long after a listing that found rows the next may start. Under a steady flow, rows then
/// travel in small groups, which costs the database, the broker and the consumer far less.
const GATHER: Duration = Duration::from_millis(2);
const IDLE_AFTER: Duration = Duration::from_millis(100);
const SHORTEST_WAIT: Duration = Duration::from_millis(1);

/// When to list next.
///
/// An enqueue wakes the relay before its transaction has committed, and nobody tells us when that
/// happens. So the relay looks again after as long as has passed since the wake-up, until it is
/// back at its idle pace.
pub(super) struct Pace {
    poll_interval: Duration,
    woken: Instant,
    started: Instant,
    next: Instant,
    /// Nothing hurries it past this.
    not_before: Instant,
    failures: u32,
}

impl Pace {
    pub(super) fn new(poll_interval: Duration, now: Instant) -> Self {
        Self {
            poll_interval,
            woken: now,
            started: now,
            next: now,
            not_before: now,
            failures: 0,
        }
    }

    pub(super) fn due(&self) -> Instant {
        self.next.max(self.not_before)
    }

    pub(super) fn start(&mut self, now: Instant) {
        let wait = (now - self.woken)
            .min(self.poll_interval)
            .max(SHORTEST_WAIT);
        (self.started, self.next) = (now, now + wait);
    }

    /// Whether nothing has woken it lately, or it will not look again soon.
    pub(super) fn is_idle(&self, now: Instant) -> bool {
        now.max(self.due()) - self.woken > IDLE_AFTER
    }

    pub(super) fn hurry(&mut self, now: Instant) {
        self.next = self.next.min(now);
    }

    pub(super) fn wake(&mut self, now: Instant) {
        self.woken = now;
        self.hurry(now);
    }

    /// A listing of `seen` rows has ended, of which `new` were not in hand.
    pub(super) fn listed(&mut self, new: usize, seen: usize, now: Instant) {
        let pause_until = match seen {
            // More are likely to come.
            ..BACKLOG if new > 0 => {
                self.wake(now);
                self.started + GATHER
            }
            // It was costly and found little.
            BACKLOG.. if new * 8 < seen => now + ((now - self.started) * 3).min(self.poll_interval),
            _ => now,
        };
        self.not_before = self.not_before.max(pause_until);
    }

    pub(super) fn succeed(&mut self) {
        self.failures = 0;
    }

    pub(super) fn fail(&mut self, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        self.not_before = now + Backoff::OUTAGE.after(self.failures);
        self.hurry(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_up_during_a_listing_of_a_backlog_is_followed_at_doubling_intervals() {
        let (start, millis) = (Instant::now(), Duration::from_millis);
        let mut pace = Pace::new(Duration::from_secs(3600), start);
        let woken = start + Duration::from_secs(100);
        pace.start(woken - millis(1));
        pace.wake(woken);
        pace.listed(0, 60_000, woken + millis(1));

        let mut looks = Vec::new();
        for _ in 0..3 {
            let now = pace.due();
            pace.start(now);
            pace.listed(0, 60_000, now + millis(1));
            looks.push(now - woken);
        }
        assert_eq!(looks, [7, 14, 28].map(millis));
    }
}
