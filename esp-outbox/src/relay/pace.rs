//! How often the relay reads.

use std::time::Duration;

use tokio::time::Instant;

use crate::backoff::Backoff;

/// When to read the outbox next.
///
/// An enqueue wakes the relay before its transaction has committed, and nobody tells us when that
/// happens. So after a wake-up the relay looks again and again, at doubling intervals, until it
/// is back at its idle pace.
pub(super) struct Pace {
    idle: Backoff,
    pub(super) next: Instant,
    empty_reads: u32,
    failures: u32,
}

impl Pace {
    pub(super) fn new(poll_interval: Duration) -> Self {
        let first = Duration::from_millis(1);
        Self {
            idle: Backoff {
                first,
                longest: poll_interval.max(first),
            },
            next: Instant::now(),
            empty_reads: 0,
            failures: 0,
        }
    }

    pub(super) fn start_if_due(&mut self, now: Instant) -> bool {
        let due = self.next <= now;
        if due {
            self.empty_reads = self.empty_reads.saturating_add(1);
            self.next = now + self.idle.after(self.empty_reads);
        }
        due
    }

    pub(super) fn hurry(&mut self) {
        if self.failures == 0 {
            self.next = Instant::now();
        }
    }

    pub(super) fn woken(&mut self) {
        self.empty_reads = 0;
        self.hurry();
    }

    pub(super) fn fetched(&mut self, any: bool) {
        self.failures = 0;
        if any {
            self.woken();
        }
    }

    pub(super) fn failed(&mut self) {
        self.failures = self.failures.saturating_add(1);
        self.next = Instant::now() + Backoff::OUTAGE.after(self.failures);
    }
}
