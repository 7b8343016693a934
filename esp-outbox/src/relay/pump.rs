//! The relay's loop, in which listing, reading, sending and deleting overlap.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use esp_core::transport::{Publish, Record};
use esp_core::{Error, ErrorKind};
use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::{FuturesOrdered, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;
use tokio::task::{JoinError, yield_now};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::leases::Shards;
use super::listing::{Listing, Look, Visits, list};
use super::pace::Pace;
use super::upkeep::Standing;
use super::window::Window;
use super::{Relay, page};
use crate::database::{Database, Plan};
use crate::outbox::receipts::Acknowledged;

/// How many sends are started, and how many answers taken, before other tasks get a turn.
const BURST: usize = 256;
/// How many pages are read at once, so that the database has the next while one is being sent.
const READS: usize = 2;
/// Rows wait this long to be deleted together, unless there are a thousand. Each delete is a commit.
const SETTLE_INTERVAL: Duration = Duration::from_millis(5);
/// A listing of this many rows is of a backlog.
const BACKLOG: usize = 1000;

/// A lane, the id of its row, and what the broker said.
type Answer = (i64, i64, Result<Acknowledged, Error>);

pub(super) async fn pump<Db: Database>(
    relay: &Relay<Db>,
    standing: &Standing,
    shutdown: impl Future<Output = ()>,
) {
    let (pool, receipts) = (relay.outbox.pool(), relay.keep_receipts);
    let mut shutdown = pin!(shutdown.fuse());
    let mut deadline = pin!(Fuse::terminated());
    let mut listing = pin!(Fuse::terminated());
    let mut reading = FuturesOrdered::new();
    let mut settling = pin!(Fuse::terminated());
    let mut sending = FuturesUnordered::new();
    let mut state = State::new(relay.poll_interval, standing);

    loop {
        let (now, running) = (Instant::now(), !shutdown.is_terminated());
        state.follow_leases(running, now);
        if !running && state.window.is_empty() {
            return;
        }
        if listing.is_terminated()
            && let Some(look) = state.next_look(now)
        {
            state.window.begin_listing();
            listing.set(apart(list(pool.clone(), state.shards, look)).fuse());
        }
        while reading.len() < READS
            && let page = state.window.ask(now)
            && !page.is_empty()
        {
            reading.push_back(apart(page::read(pool.clone(), state.plan, page)));
        }
        if settling.is_terminated() && state.settle_at().is_some_and(|due| due <= now) {
            state.last_settlement = now;
            let rows = std::mem::take(state.window.unsettled());
            settling.set(apart(rows.carry_out(pool.clone(), state.plan, receipts)).fuse());
        }
        let rows = std::iter::from_fn(|| state.window.send()).take(BURST);
        sending.extend(rows.map(|row| send(&*relay.publisher, row, receipts.is_some())));

        let may_list = listing.is_terminated() && state.shards != Shards::default();
        let list_at = may_list.then(|| state.pace.due());
        let settle_at = state.settle_at().filter(|_| settling.is_terminated());
        let alarm = list_at.into_iter().chain(settle_at).min();
        tokio::select! {
            () = &mut shutdown => {
                listing.set(Fuse::terminated());
                state.window.abandon_listing();
                deadline.set(sleep(relay.shutdown_deadline).fuse());
            }
            () = &mut deadline => {
                tracing::warn!("the relay stops with records in flight; they will be sent again");
                return;
            }
            listed = &mut listing => match listed {
                Ok(listed) => state.admit(listed, Instant::now()),
                Err(error) => {
                    state.window.abandon_listing();
                    state.cannot_read(&error);
                }
            },
            Some((page, outcome)) = reading.next() => {
                state.window.receive(page);
                outcome.unwrap_or_else(|error| state.cannot_read(&error));
            }
            // Once tokio's budget is spent, it would have each of thousands of answers polled in vain.
            Some(first) = unconstrained(sending.next()) => {
                let more = std::iter::from_fn(|| unconstrained(sending.next()).now_or_never().flatten());
                state.take_answers([first].into_iter().chain(more).take(BURST));
                yield_now().await;
            }
            lanes = &mut settling => state.window.settled(lanes),
            () = relay.outbox.wake().notified() => state.pace.woken(Instant::now()),
            () = async { sleep_until(alarm.unwrap_or(now)).await }, if alarm.is_some() => {}
            () = yield_now(), if state.window.has_more_to_send() => {}
        }
    }
}

/// Does work in a task of its own, which ends if the future is dropped. The loop's task is what
/// bounds a relay's speed, and the database should not have to wait for its turns.
fn apart<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    AbortOnDropHandle::new(tokio::spawn(work)).then(async |ended| {
        match ended.map_err(JoinError::try_into_panic) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => std::future::pending().await,
        }
    })
}

async fn send(
    publisher: &dyn Publish,
    (lane, id, record): (i64, i64, Record),
    for_receipt: bool,
) -> Answer {
    let acknowledged = publisher.publish(&record).await.map(|position| {
        let event_id = for_receipt.then(|| record.headers().get("ce_id")).flatten();
        Acknowledged {
            id,
            position,
            event_id: event_id.map(|id| String::from_utf8_lossy(id).into()),
        }
    });
    (lane, id, acknowledged)
}

/// What the loop knows between its turns.
struct State<'a> {
    standing: &'a Standing,
    window: Window,
    pace: Pace,
    /// Those that it may send for.
    shards: Shards,
    plan: Plan,
    visits: Visits,
    /// Whether the oldest rows were all that the last listing could see.
    visit_is_due: bool,
    /// How many rows were new, and how many were looked at, in that listing and its visit.
    yield_of_listing: (usize, usize),
    last_settlement: Instant,
}

impl<'a> State<'a> {
    fn new(poll_interval: Duration, standing: &'a Standing) -> Self {
        let now = Instant::now();
        Self {
            standing,
            window: Window::default(),
            pace: Pace::new(poll_interval, now),
            shards: Shards::default(),
            plan: Plan::Cached,
            visits: Visits::default(),
            visit_is_due: false,
            yield_of_listing: (0, 0),
            last_settlement: now,
        }
    }

    fn follow_leases(&mut self, running: bool, now: Instant) {
        let shards = running
            .then(|| self.standing.tenure.shards())
            .unwrap_or_default();
        if std::mem::replace(&mut self.shards, shards) != shards {
            self.window.keep_only(shards);
            self.pace.woken(now);
        }
        self.standing.busy.store(self.window.shards().0, Relaxed);
    }

    fn next_look(&mut self, now: Instant) -> Option<Look> {
        if self.shards == Shards::default() {
            return None;
        }
        if std::mem::take(&mut self.visit_is_due) {
            let skip = self.window.topics_not_to_visit(now);
            return Some(Look::Visit(std::mem::take(&mut self.visits), skip));
        }
        if self.window.runs_low() {
            self.pace.hurry(now);
        }
        (self.pace.due() <= now).then(|| {
            self.pace.start(now);
            Look::Oldest(self.plan)
        })
    }

    fn admit(&mut self, mut listing: Listing, now: Instant) {
        let (seen, is_full) = (listing.rows.len(), listing.is_full());
        let visits = listing.visits.take();
        if visits.is_none() {
            self.plan = if seen < BACKLOG {
                Plan::Cached
            } else {
                Plan::Afresh
            };
            self.visit_is_due = is_full;
            self.window.expect(is_full);
            self.yield_of_listing = (0, 0);
        }
        let new = self.window.admit(listing.rows, self.shards, now);
        let (found, looked_at) = &mut self.yield_of_listing;
        (*found, *looked_at) = (*found + new, *looked_at + seen);
        match self.plan {
            Plan::Cached => self.pace.listed(new > 0, now),
            Plan::Afresh if is_full => {}
            Plan::Afresh => self.pace.listed_backlog(*found * 8 < *looked_at, now),
        }
        if let Some(visits) = visits {
            if visits.are_under_way() {
                self.pace.hurry(now);
            }
            self.visits = visits;
        }
    }

    fn cannot_read(&mut self, error: &Error) {
        tracing::warn!("the relay cannot read the outbox, and will try again: {error:#}");
        self.pace.failed(Instant::now());
    }

    fn take_answers(&mut self, answers: impl Iterator<Item = Answer>) {
        let (now, mut any_acknowledged, mut any_failed) = (Instant::now(), false, false);
        for (lane, id, answer) in answers {
            any_acknowledged |= answer.is_ok();
            any_failed |= answer
                .as_ref()
                .is_err_and(|error| error.kind() != ErrorKind::Invalid);
            self.window.answer(lane, id, answer, now);
        }
        self.standing
            .health
            .learn(any_acknowledged, any_failed, now);
    }

    fn settle_at(&mut self) -> Option<Instant> {
        match self.window.unsettled().len() {
            0 => None,
            1..1000 => Some(self.last_settlement + SETTLE_INTERVAL),
            _ => Some(self.last_settlement),
        }
    }
}
