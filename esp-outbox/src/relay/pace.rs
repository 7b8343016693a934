//! How often the relay lists the outbox.

use std::time::Duration;

use tokio::time::Instant;

use crate::backoff::Backoff;

/// How long after a listing that found rows the next may start. Under a steady flow, rows then
/// travel in small groups, which costs the database, the broker and the consumer far less.
const GATHER: Duration = Duration::from_millis(2);

/// When to list next.
///
/// An enqueue wakes the relay before its transaction has committed, and nobody tells us when that
/// happens. So after a wake-up the relay looks again and again, at doubling intervals, until it
/// is back at its idle pace.
pub(super) struct Pace {
    idle: Backoff,
    next: Instant,
    /// Nothing hurries it past this.
    not_before: Instant,
    started: Instant,
    empty_listings: u32,
    failures: u32,
}

impl Pace {
    pub(super) fn new(poll_interval: Duration, now: Instant) -> Self {
        let first = Duration::from_millis(1);
        Self {
            idle: Backoff {
                first,
                longest: poll_interval.max(first),
            },
            next: now,
            not_before: now,
            started: now,
            empty_listings: 0,
            failures: 0,
        }
    }

    pub(super) fn due(&self) -> Instant {
        self.next.max(self.not_before)
    }

    pub(super) fn start(&mut self, now: Instant) {
        self.empty_listings = self.empty_listings.saturating_add(1);
        (self.started, self.next) = (now, now + self.idle.after(self.empty_listings));
    }

    pub(super) fn hurry(&mut self, now: Instant) {
        self.next = self.next.min(now);
    }

    pub(super) fn woken(&mut self, now: Instant) {
        self.empty_listings = 0;
        self.hurry(now);
    }

    /// A listing of few rows has ended. New rows are a sign that more are coming.
    pub(super) fn listed(&mut self, any_new: bool, now: Instant) {
        self.failures = 0;
        if any_new {
            self.empty_listings = 0;
            self.next = now;
            self.not_before = self.started + GATHER;
        }
    }

    /// A listing of a backlog has ended. Those that find little take a quarter of the time at most.
    pub(super) fn listed_backlog(&mut self, found_little: bool, now: Instant) {
        (self.failures, self.empty_listings) = (0, u32::MAX);
        if self.next > self.started {
            self.next = now + self.idle.longest;
        }
        if found_little {
            self.not_before = now + ((now - self.started) * 3).min(self.idle.longest);
        }
    }

    pub(super) fn failed(&mut self, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        self.next = now;
        self.not_before = now + Backoff::OUTAGE.after(self.failures);
    }
}
