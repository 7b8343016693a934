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
use super::lanes::{Batch, Lanes};
use super::sharing::Sharing;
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

type Done = (Vec<u64>, Unfinished);

struct Dispatcher<Db: Database> {
    consumer: Arc<ConsumerState<Db>>,
    lanes: Lanes<Job>,
    transactions: JoinSet<Done>,
    effects: JoinSet<Done>,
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
            resting: DelayQueue::new(),
            retrying: HashMap::new(),
            sharing: Sharing::new(consumer.tuning.events_per_transaction),
            last_start: Instant::now(),
            paused_until: None,
            pauses: 0,
        }
    }

    fn push(&mut self, job: Job) {
        let lane = job.lane();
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
        self.paused_until.or_else(|| {
            self.start_effects();
            self.start_transactions(now)
        })
    }

    fn start_transactions(&mut self, now: Instant) -> Option<Instant> {
        let workers = self.consumer.tuning.transactions;
        let (least, most) = (self.sharing.least(now), self.sharing.limit(now));
        while self.transactions.len() < workers {
            let gathering = self
                .sharing
                .gather_until(self.lanes.ready(), self.last_start, now);
            if gathering.is_some() && !self.transactions.is_empty() {
                return gathering;
            }
            let Batch { lanes, jobs } =
                still_ours(self.lanes.take_transaction(least, most, workers)?);
            let consumer = Arc::clone(&self.consumer);
            self.transactions
                .spawn(async move { (lanes, transaction::run(&consumer, jobs).await) });
            self.last_start = now;
        }
        None
    }

    fn start_effects(&mut self) {
        while self.effects.len() < self.consumer.tuning.effects
            && let Some(batch) = self.lanes.take_outside()
        {
            let (consumer, Batch { lanes, jobs }) = (Arc::clone(&self.consumer), still_ours(batch));
            self.effects
                .spawn(async move { (lanes, effect::run(&consumer, jobs).await) });
        }
    }

    fn take_back(&mut self, done: Result<Done, JoinError>) -> Result<(), Error> {
        let (lanes, left) = done.map_err(|error| {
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
        } else if left.jobs.is_empty() && std::mem::take(&mut self.pauses) > 0 {
            self.consumer.health.set(Trouble::Paused, false);
        }
        for job in left.jobs.into_iter().rev() {
            self.lanes
                .put_back(job.lane(), job.mode(&self.consumer), job);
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
        while let Some(done) = self.effects.join_next().await {
            self.take_back(done)?;
        }
        while let Some(done) = self.transactions.join_next().await {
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
