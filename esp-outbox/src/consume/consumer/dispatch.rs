//! The consumer's loop: jobs in, workers out, and what they leave unfinished back in line.

use std::collections::HashMap;
use std::sync::Arc;

use esp_core::transport::Delivery;
use esp_core::{Error, ErrorKind};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep_until};
use tokio_util::time::{DelayQueue, delay_queue};

use super::attempt::Unfinished;
use super::job::Job;
use super::lanes::{Batch, Company, Lanes, Mode};
use super::sharing::{Report, Sharing};
use super::{ConsumerState, effect, housekeeping, intake, transaction};
use crate::backoff::Backoff;
use crate::store::database::Database;
use crate::telemetry::Trouble;

/// How many jobs are taken in before the workers are looked at again.
const GULP: usize = 256;
/// When a lane that waits to retry has this many jobs, they wait in the database instead.
const CROWD: usize = 32;

pub(super) async fn run<Db: Database>(
    consumer: &Arc<ConsumerState<Db>>,
    deliveries: BoxStream<'static, Delivery>,
    mut stop: BoxFuture<'static, ()>,
) -> Result<(), Error> {
    let mut dispatcher = Dispatcher::new(consumer);
    {
        let mut live = intake::live(consumer, deliveries).fuse();
        let mut redriven = intake::redriven(consumer).fuse();
        let mut housekeeping = Box::pin(housekeeping::run(consumer));
        while !(live.is_done() && dispatcher.lanes.is_empty()) {
            let look_again = dispatcher.start_workers(Instant::now());
            tokio::select! {
                () = &mut stop => break,
                never = &mut housekeeping => match never {},
                job = live.next(), if !live.is_done() => {
                    let waiting = std::iter::from_fn(|| live.next().now_or_never().flatten());
                    job.into_iter().chain(waiting).take(GULP).for_each(|job| dispatcher.push(job));
                }
                Some(job) = redriven.next() => dispatcher.push(job),
                Some(done) = dispatcher.transactions.join_next() => dispatcher.take_back(done)?,
                Some(done) = dispatcher.effects.join_next() => dispatcher.take_back(done)?,
                Some(rested) = dispatcher.resting.next() => dispatcher.wake(rested.into_inner()),
                () = sleep_until(look_again.unwrap_or_else(Instant::now)), if look_again.is_some() => {}
            }
        }
    }
    dispatcher.wind_down().await
}

/// What a worker gives back.
struct Done {
    lanes: Vec<u64>,
    left: Unfinished,
    reserved: usize,
}

struct Dispatcher<Db: Database> {
    consumer: Arc<ConsumerState<Db>>,
    lanes: Lanes<Job>,
    transactions: JoinSet<Done>,
    /// Effects, and gates' outside calls.
    effects: JoinSet<Done>,
    /// Room among those that is kept for the running transactions.
    reserved: usize,
    /// Lanes that wait to try again.
    resting: DelayQueue<u64>,
    /// Those of them whose own event failed, as opposed to something being down.
    retrying: HashMap<u64, delay_queue::Key>,
    sharing: Sharing,
    /// When the latest transaction began.
    last_start: Instant,
    paused_until: Option<Instant>,
    /// Pauses with no success between them.
    pauses: u32,
}

impl<Db: Database> Dispatcher<Db> {
    fn new(consumer: &Arc<ConsumerState<Db>>) -> Self {
        Self {
            consumer: Arc::clone(consumer),
            lanes: Lanes::new(),
            transactions: JoinSet::new(),
            effects: JoinSet::new(),
            reserved: 0,
            resting: DelayQueue::new(),
            retrying: HashMap::new(),
            sharing: Sharing::new(consumer.tuning.events_per_transaction),
            last_start: Instant::now(),
            paused_until: None,
            pauses: 0,
        }
    }

    fn push(&mut self, job: Job) {
        let lane = job.lane;
        self.lanes.push(lane, job.mode(&self.consumer), job);
        self.relieve(lane);
    }

    fn wake(&mut self, lane: u64) {
        self.retrying.remove(&lane);
        self.lanes.open(lane);
    }

    /// Keeps the events behind a retry from filling the room that their partition has in memory.
    /// Once the first is stored, the rest follow it as they would a dead letter.
    fn relieve(&mut self, lane: u64) {
        if let Some(rest) = self.retrying.get(&lane)
            && let Some((mode, job)) = self.lanes.first_of_many(lane, CROWD)
            && job.defer()
        {
            *mode = job.mode(&self.consumer);
            self.resting.try_remove(rest);
            self.wake(lane);
        }
    }

    /// Returns the time at which it can start more, if only time keeps it from that.
    fn start_workers(&mut self, now: Instant) -> Option<Instant> {
        self.paused_until.take_if(|until| *until <= now);
        if self.paused_until.is_some() {
            return self.paused_until;
        }
        let (workers, effects) = (
            self.consumer.tuning.transactions,
            self.consumer.tuning.effects,
        );
        loop {
            let room = effects.saturating_sub(self.effects.len() + self.reserved);
            let needs_room = |mode| !matches!(mode, Mode::Transaction(_));
            if room > 0 && self.lanes.longest_ready(needs_room) == Some(Mode::Effect) {
                self.start_effect();
                continue;
            }
            let can_start = |mode| mode != Mode::Effect && (room > 0 || !needs_room(mode));
            let mode = self.lanes.longest_ready(can_start);
            let mode = mode.filter(|_| self.transactions.len() < workers)?;
            let (company, ready) = match mode {
                Mode::Transaction(company) | Mode::TransactionThenCall(company) => {
                    (company, self.lanes.ready(mode))
                }
                Mode::Effect => return None,
            };
            let most = if needs_room(mode) { room } else { ready };
            let gathering = self.sharing.gather_until(
                ready.min(most),
                (self.transactions.len(), self.last_start),
                now,
            );
            if gathering.is_some() && company != Company::Nobody {
                return gathering;
            }
            let (lanes, jobs_each) = self.sharing.portion(company, ready, workers, now);
            let jobs_each = if needs_room(mode) { 1 } else { jobs_each };
            let batch = self.lanes.take(mode, lanes.min(most), jobs_each);
            self.start_transaction(batch, needs_room(mode));
            self.last_start = now;
        }
    }

    /// An intent must not commit and then wait, so its call's room is kept from now.
    fn start_transaction(&mut self, batch: Batch<Job>, reserves: bool) {
        let (consumer, Batch { lanes, jobs }) = (Arc::clone(&self.consumer), still_ours(batch));
        let reserved = if reserves { jobs.len() } else { 0 };
        self.reserved += reserved;
        self.transactions.spawn(async move {
            let left = transaction::run(&consumer, jobs).await;
            Done {
                lanes,
                left,
                reserved,
            }
        });
    }

    fn start_effect(&mut self) {
        let Batch { lanes, jobs } = still_ours(self.lanes.take(Mode::Effect, 1, 1));
        let consumer = Arc::clone(&self.consumer);
        self.spawn_outside(lanes, async move { effect::run(&consumer, jobs).await });
    }

    fn spawn_outside(
        &mut self,
        lanes: Vec<u64>,
        work: impl Future<Output = Unfinished> + Send + 'static,
    ) {
        self.effects.spawn(work.map(|left| Done {
            lanes,
            left,
            reserved: 0,
        }));
    }

    fn take_back(&mut self, done: Result<Done, JoinError>) -> Result<(), Error> {
        let Done {
            mut lanes,
            left,
            reserved,
        } = done.map_err(|error| {
            Error::new(ErrorKind::Unavailable, "a worker of the consumer was lost").caused_by(error)
        })?;
        if left
            .report
            .is_some_and(|report| self.sharing.learn(report, Instant::now()))
        {
            tracing::warn!(
                consumer = self.consumer.name,
                "events that shared a transaction clashed with another, so none will share for a while; \
                 if handlers lock the same rows, set `max_events_per_transaction(1)`"
            );
        }
        if left.outage && self.paused_until.is_none() {
            self.consumer.health.set(Trouble::Paused, true);
            self.pauses = self.pauses.saturating_add(1);
            self.paused_until = Some(Instant::now() + Backoff::OUTAGE.after(self.pauses));
        } else if (left.jobs.is_empty() || matches!(left.report, Some(Report::Committed { .. })))
            && std::mem::take(&mut self.pauses) > 0
        {
            self.consumer.health.set(Trouble::Paused, false);
        }
        self.reserved -= reserved;
        for (job, call) in left.calls {
            lanes.retain(|lane| *lane != job.lane);
            let consumer = Arc::clone(&self.consumer);
            self.spawn_outside(vec![job.lane], async move {
                effect::call(&consumer, job, call).await
            });
        }
        for job in left.jobs.into_iter().rev() {
            self.lanes.put_back(job.lane, job.mode(&self.consumer), job);
        }
        for lane in lanes {
            match left.wait {
                Some(wait) => {
                    let rest = self.resting.insert(lane, wait);
                    // A replay has nothing that would read them back.
                    if left.may_defer && self.consumer.replaying.is_none() {
                        self.retrying.insert(lane, rest);
                        self.relieve(lane);
                    }
                }
                None => self.lanes.open(lane),
            }
        }
        Ok(())
    }

    /// Waits for the running workers, and marks the effects that have run so that they are not
    /// repeated. What never started is left for the next delivery.
    async fn wind_down(mut self) -> Result<(), Error> {
        // Transactions first, because their calls begin when they are taken back.
        while let Some(done) = self.transactions.join_next().await {
            self.take_back(done)?;
        }
        while let Some(done) = self.effects.join_next().await {
            self.take_back(done)?;
        }
        for job in self.lanes.into_firsts().filter(Job::is_only_to_mark) {
            transaction::run(&self.consumer, vec![job]).await;
        }
        Ok(())
    }
}

/// Drops the jobs whose partition has gone to another consumer. An effect that has run is still
/// worth marking.
fn still_ours(mut batch: Batch<Job>) -> Batch<Job> {
    batch
        .jobs
        .retain(|job| job.is_only_to_mark() || !job.origin.is_revoked());
    batch
}
