//! What the relay has in hand of one topic, so that one which is stuck leaves room for the others.

use std::collections::VecDeque;
use std::sync::Arc;

use esp_core::Error;
use tokio::time::Instant;

use super::load::Load;
use crate::backoff::Backoff;

const MOST_LISTED: usize = 70_000;
/// This bounds the records in flight too. Each takes about 4 kB, most of it in librdkafka.
const MOST_READ: Load = Load::new(2500, 12);
/// How far sending may run ahead of deleting, which is about what a crash repeats.
const MOST_DONE: usize = 12_000;
/// This many subjects keep the broker busy, so that the topic's others may as well wait their turn.
const PLENTY_OF_LANES: usize = 1000;

#[derive(Default)]
pub(super) struct Topic {
    pub(super) name: Arc<str>,
    pub(super) lanes: usize,
    /// All its rows in hand, and those of them that are done.
    pub(super) listed: usize,
    pub(super) done: usize,
    /// The most that have waited since the oldest rows were listed, and whether it has had any.
    waited: usize,
    had_rows: bool,
    /// The rows that were asked for and are not done.
    pub(super) read: Load,
    /// The lanes that want records, which take turns. One may have ceased to.
    pub(super) wanting: VecDeque<i64>,
    failures: u32,
    pub(super) rests_until: Option<Instant>,
}

impl Topic {
    pub(super) fn named(name: Arc<str>) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    fn is_resting(&self, now: Instant) -> bool {
        self.rests_until.is_some_and(|until| now < until)
    }

    pub(super) fn may_list(&self, now: Instant) -> bool {
        !self.is_resting(now) && self.listed < MOST_LISTED
    }

    pub(super) fn may_read(&self, now: Instant) -> bool {
        let has_room = !self.read.reaches(MOST_READ) && self.done < MOST_DONE;
        has_room && !self.wanting.is_empty() && !self.is_resting(now)
    }

    pub(super) fn is_worth_a_visit(&self, now: Instant) -> bool {
        self.may_list(now) && self.lanes < PLENTY_OF_LANES
    }

    /// How many rows have only been listed.
    pub(super) fn waiting(&self) -> usize {
        self.listed - self.done - self.read.rows
    }

    pub(super) fn start_over(&mut self) {
        (self.waited, self.had_rows) = (0, false);
    }

    pub(super) fn note_listing(&mut self) {
        self.waited = self.waited.max(self.waiting());
        self.had_rows |= self.listed > 0;
    }

    /// Whether little is left of the last listing. The next takes a while, so it must start early.
    pub(super) fn runs_low(&self) -> bool {
        self.waiting() * 6 < self.waited || (self.had_rows && self.listed == 0)
    }

    pub(super) fn finish(&mut self, rows: Load) {
        self.read -= rows;
        self.done += rows.rows;
    }

    pub(super) fn succeed(&mut self) {
        self.failures = 0;
    }

    pub(super) fn fail(&mut self, error: &Error, now: Instant) {
        // Thousands of subjects fail together, and that is one failure.
        if !self.is_resting(now) {
            self.failures = self.failures.saturating_add(1);
            self.rests_until = Some(now + Backoff::OUTAGE.after(self.failures));
            let topic = &*self.name;
            tracing::warn!(topic, "cannot publish, and will try again: {error:#}");
        }
    }
}
