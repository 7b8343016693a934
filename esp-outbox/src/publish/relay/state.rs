//! What the relay's loop knows between its turns, and what it makes of each piece of news.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use tokio::time::Instant;

use super::leases::Shards;
use super::listing::{Listing, Look, Oldest, Visits};
use super::membership::Membership;
use super::pace::{BACKLOG, Pace};
use super::page::Wanted;
use super::settle::Settlement;
use super::window::Window;
use crate::publish::outbox::by_id::RowKey;
use crate::publish::outbox::receipts::Acknowledged;
use crate::store::database::Planning;

/// Rows wait this long to be deleted together, unless there are a thousand. Each delete is a commit.
const SETTLE_INTERVAL: Duration = Duration::from_millis(5);

/// A lane, its row, and what the broker said.
pub(super) type Answer = (i64, RowKey, Result<Acknowledged, Error>);

pub(super) struct PumpState<'a> {
    membership: &'a Membership,
    pub(super) window: Window,
    pub(super) pace: Pace,
    /// Those that it may send for.
    pub(super) shards: Shards,
    pub(super) plan: Planning,
    /// The topic of the last row that was listed.
    usual_topic: Arc<str>,
    visits: Visits,
    /// Whether there may be rows beyond the oldest that were listed.
    is_crowded: bool,
    visit_is_due: bool,
    last_settlement: Instant,
}

impl<'a> PumpState<'a> {
    pub(super) fn new(poll_interval: Duration, membership: &'a Membership) -> Self {
        let now = Instant::now();
        Self {
            membership,
            window: Window::default(),
            pace: Pace::new(poll_interval, now),
            shards: Shards::default(),
            plan: Planning::Cached,
            usual_topic: Arc::default(),
            visits: Visits::default(),
            is_crowded: false,
            visit_is_due: false,
            last_settlement: now,
        }
    }

    /// Takes in what has changed by itself: the leases, and the rests of topics that failed.
    pub(super) fn catch_up(&mut self, running: bool, now: Instant) {
        let shards = if running {
            self.membership.tenure.shards()
        } else {
            Shards::default()
        };
        if std::mem::replace(&mut self.shards, shards) != shards {
            self.window.keep_only(shards);
            self.pace.wake(now);
        }
        self.membership.busy.store(self.window.shards().0, Relaxed);
        if self.window.end_rests(now) {
            self.pace.hurry(now);
        }
    }

    /// When a listing is due, if none is under way.
    pub(super) fn list_at(&self) -> Option<Instant> {
        (self.shards != Shards::default()).then(|| self.pace.due())
    }

    pub(super) fn start_listing(&mut self, now: Instant) -> Option<Look> {
        let runs_low = self.window.runs_low();
        if runs_low {
            self.pace.hurry(now);
        }
        let due = self.list_at()?;
        let visits = if std::mem::take(&mut self.visit_is_due) {
            true
        } else if due <= now {
            self.pace.start(now);
            // While it has plenty in hand, a listing of the oldest rows would find only those again.
            self.is_crowded && !runs_low && self.window.is_stocked()
        } else {
            return None;
        };
        self.window.begin_listing();
        Some(match visits {
            true => Look::Visit(
                std::mem::take(&mut self.visits),
                self.window.topics_not_to_visit(now),
            ),
            false => {
                let marks = self.membership.floor.marks();
                Look::Oldest(Oldest {
                    plan: self.plan,
                    usual_topic: Arc::clone(&self.usual_topic),
                    floor: marks.floor,
                    newest_seen: marks.newest_seen.id,
                })
            }
        })
    }

    pub(super) fn take_listing(&mut self, listing: Result<Listing, Error>, now: Instant) {
        let listing = match listing {
            Ok(listing) => listing,
            Err(error) => {
                self.window.abandon_listing();
                return self.cannot_read(&error, now);
            }
        };
        let (seen, is_full) = (
            listing.survey.rows.max(listing.rows.len()),
            listing.survey.is_full(),
        );
        self.membership.wake_holders_of(listing.survey.of_others);
        if let Some(newest) = listing.survey.newest {
            self.membership.floor.note_seen(newest);
        }
        match listing.visits {
            Some(visits) => {
                if visits.are_under_way() {
                    self.pace.hurry(now);
                }
                self.visits = visits;
            }
            None => {
                self.plan = match (seen, listing.survey.is_large) {
                    (BACKLOG.., _) => Planning::Afresh,
                    (_, true) => Planning::CachedLarge,
                    (_, false) => Planning::Cached,
                };
                (self.is_crowded, self.visit_is_due) = (is_full, is_full);
                self.window.start_over(is_full);
                match listing.rows.last() {
                    Some(last) => self.usual_topic = Arc::clone(&last.topic),
                    None => self.pace.succeed(),
                }
            }
        }
        let new = self.window.admit(listing.rows, self.shards, now);
        self.pace.listed(new, seen, now);
    }

    pub(super) fn take_page(
        &mut self,
        page: Vec<Wanted>,
        outcome: Result<(), Error>,
        now: Instant,
    ) {
        self.window.receive(page);
        match outcome {
            Ok(()) => self.pace.succeed(),
            Err(error) => self.cannot_read(&error, now),
        }
    }

    fn cannot_read(&mut self, error: &Error, now: Instant) {
        tracing::warn!("the relay cannot read the outbox, and will try again: {error:#}");
        // An old plan may be why it timed out.
        self.plan = Planning::Afresh;
        self.pace.fail(now);
    }

    pub(super) fn take_answers(&mut self, answers: impl Iterator<Item = Answer>, now: Instant) {
        let (mut any_acknowledged, mut any_failed) = (false, false);
        for (lane, key, answer) in answers {
            any_acknowledged |= answer.is_ok();
            any_failed |= answer
                .as_ref()
                .is_err_and(|error| error.kind() != ErrorKind::Invalid);
            self.window.answer(lane, key, answer, now);
        }
        self.membership
            .fitness
            .learn(any_acknowledged, any_failed, now);
    }

    /// When a settlement is due, if none is under way.
    pub(super) fn settle_at(&mut self) -> Option<Instant> {
        match self.window.unsettled().len() {
            0 => None,
            1..1000 => Some(self.last_settlement + SETTLE_INTERVAL),
            _ => Some(self.last_settlement),
        }
    }

    pub(super) fn start_settling(&mut self, now: Instant) -> Option<Settlement> {
        self.settle_at().filter(|due| *due <= now)?;
        self.last_settlement = now;
        Some(std::mem::take(self.window.unsettled()))
    }
}
