//! Reading a part of the log again, through a consumer's own handlers.

mod feed;
mod simulate;

use std::fmt;
use std::sync::Arc;

use esp_core::transport::{History, Range};
use esp_core::{Error, ErrorKind, ReplayMode};
use futures_util::{FutureExt, future};

pub use feed::ReplayProgress;
pub use simulate::{Simulated, Simulation, WouldHave};

use super::builder::check_name;
use super::counts::Counters;
use super::state::Replaying;
use super::{Consumer, ConsumerState, Counts, dispatch, inbox};
use crate::consume::dead_letters::queue;
use crate::store::database::{Database, Session};
use crate::store::intervention::Authorisation;
use crate::telemetry::Health;

/// A replay that has yet to be given its mode. It joins no group, and moves no offset.
///
/// Each mode must be allowed by the replay policy of every product that the consumer reads, or it
/// is [`Forbidden`](ErrorKind::Forbidden). Except in a [live](Self::live) replay, no effect runs,
/// no permit is lent and nothing is published. Dropping the future stops the replay.
#[must_use = "a replay does nothing until it is given a mode"]
pub struct Replay<'a, Db: Database> {
    consumer: &'a Consumer<Db>,
    log: &'a dyn History,
    range: Range,
    on_progress: feed::OnProgress,
}

/// What a replay did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Replayed {
    /// What became of the records.
    pub counts: Counts,
    /// The consumer name under which its inbox and its dead letters are.
    pub inbox: String,
    /// The topics and partitions from which retention may have removed records of the range.
    pub cut_short: Vec<(String, i32)>,
}

impl<Db: Database> Consumer<Db> {
    /// Prepares to read `range` of `log` again.
    ///
    /// ```
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
    /// # #[tokio::main] async fn main() -> Done {
    /// # let (mut sandbox, outbox, deployment) = sandbox().await?;
    /// # sandbox.given([OrderPlaced { order_id: 7, cents: 4990 }]).await?;
    /// # let log = &sandbox;
    /// let invoicing = Consumer::builder("invoicing", &outbox, &deployment).project(invoice).build()?;
    /// // `log` is a `Kafka`, or an archive's history.
    /// let replayed = invoicing.replay(log, transport::Range::all()).rebuild("first-fill").await?;
    /// assert_eq!((replayed.counts.handled, invoices(&outbox).await?), (1, vec![4990]));
    /// # Ok(()) }
    /// ```
    pub fn replay<'a>(&'a self, log: &'a impl History, range: Range) -> Replay<'a, Db> {
        Replay {
            consumer: self,
            log,
            range,
            on_progress: Arc::new(drop),
        }
    }
}

impl<Db: Database> Replay<'_, Db> {
    /// Reports progress at the start, every 500 records and at the end. `report` must not block.
    pub fn on_progress(mut self, report: impl Fn(ReplayProgress) + Send + Sync + 'static) -> Self {
        self.on_progress = Arc::new(report);
        self
    }

    /// Historical reconstruction: runs the projections, to show how things stood at the range's end.
    ///
    /// `run` names an inbox of its own, so running it again under that name resumes it.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if the consumer has run live, because its projections would
    /// then be applied twice. Build one for the purpose, which writes to other tables.
    pub async fn reconstruct(self, run: &str) -> Result<Replayed, Error> {
        self.run_in_own_inbox(ReplayMode::Reconstruction, run).await
    }

    /// Analytical replay: runs the projections, to learn from the range.
    ///
    /// # Errors
    ///
    /// As [`reconstruct`](Self::reconstruct).
    pub async fn analyse(self, run: &str) -> Result<Replayed, Error> {
        self.run_in_own_inbox(ReplayMode::Analytical, run).await
    }

    /// State rebuilding: runs the projections of a live consumer again. Stop the consumer and
    /// empty their tables first.
    ///
    /// `run` names an inbox of its own, so running it again under that name resumes it. What it
    /// projects is marked in the live inbox too, so the consumer does not project it once more.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) while the consumer has dead letters that are genuine events.
    pub async fn rebuild(self, run: &str) -> Result<Replayed, Error> {
        let (replaying, live) = (
            self.prepare(ReplayMode::Rebuild, Some(run))?,
            &self.consumer.shared,
        );
        if queue::any_genuine(live.outbox.pool(), &live.name).await? {
            let fix = "redrive or discard them first";
            let message = format!(
                "{:?} has dead letters that a redrive would project once more: {fix}",
                live.name
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        self.run(replaying).await
    }

    /// Simulation: runs projections, reactions and assessments in one transaction, rolls it back,
    /// and says what would have happened.
    ///
    /// That transaction holds its locks to the end, so simulate on a copy of a busy database.
    ///
    /// # Errors
    ///
    /// If the policy forbids it, or the log, the database or something a handler needs is down.
    pub async fn simulate(self) -> Result<Simulation, Error> {
        let replaying = self.prepare(ReplayMode::Simulation, Some("simulation"))?;
        let mut feed = feed::open(self.log, &replaying, &self.range, self.on_progress).await?;
        let mut simulation = simulate::run(&replaying, feed.deliveries()).await?;
        simulation.cut_short = feed.finish()?;
        Ok(simulation)
    }

    /// Replays into the live consumer, with every kind of handler, and records who asked and why.
    ///
    /// It uses the live inbox and ledger, so it only does what was never done. If a gate takes
    /// retractions, the range is read twice: first for those, which then count as duplicates.
    ///
    /// # Errors
    ///
    /// If the policy forbids it, the authorisation is blank or the log cannot be read.
    pub async fn live(self, by: &Authorisation) -> Result<Replayed, Error> {
        let replaying = self.prepare(ReplayMode::Live, None)?;
        let target = format!("{} over {}", replaying.name, self.range);
        let mut session = Session::open(replaying.outbox.pool()).await?;
        by.record::<Db>(session.conn()?, "replay-live", &target)
            .await?;
        session.finish();
        // Topics have no order among them, and a retraction that is in the log must beat its ruling.
        if replaying.handlers.iter().any(|handler| handler.retracts()) {
            let mut first = self.prepare(ReplayMode::Live, None)?;
            first
                .replaying
                .iter_mut()
                .for_each(|pass| pass.only_retractions = true);
            self.run(first).await?;
        }
        self.run(replaying).await
    }

    async fn run_in_own_inbox(self, mode: ReplayMode, run: &str) -> Result<Replayed, Error> {
        let (replaying, live) = (self.prepare(mode, Some(run))?, &self.consumer.shared);
        if inbox::exists(live.outbox.pool(), &live.name).await? {
            let message = format!(
                "{:?} has run live, so its projections would be applied twice: rebuild it, or \
                 replay into a consumer of another name that writes to other tables",
                live.name
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        self.run(replaying).await
    }

    fn prepare(&self, mode: ReplayMode, run: Option<&str>) -> Result<ConsumerState<Db>, Error> {
        let live = &self.consumer.shared;
        live.opener.check_replay(mode)?;
        let name = run.map_or(live.name.clone(), |run| {
            format!("{}/{mode}/{run}", live.name)
        });
        check_name(&name).map_err(|error| error.during(format!("the replay's inbox {name:?}")))?;
        Ok(ConsumerState {
            name,
            outbox: live.outbox.clone(),
            opener: Arc::clone(&live.opener),
            handlers: Arc::clone(&live.handlers),
            gates: live.gates.clone(),
            timers: Default::default(),
            chores: Vec::new(),
            on_erasure: None,
            sequenced: live.sequenced.clone(),
            tuning: live.tuning,
            counters: Counters::new(&live.name, Some(mode)),
            health: Health::new(),
            is_hurried: live
                .is_hurried
                .load(std::sync::atomic::Ordering::Relaxed)
                .into(),
            deprecations: Default::default(),
            letter_due: Default::default(),
            handled_types: live.handled_types.clone(),
            elsewhere: Default::default(),
            pauses: Default::default(),
            inferred_outages: Default::default(),
            replaying: Some(Replaying {
                mode,
                range: self.range.clone(),
                live_name: live.name.clone(),
                only_retractions: false,
            }),
        })
    }

    async fn run(&self, replaying: ConsumerState<Db>) -> Result<Replayed, Error> {
        let replaying = Arc::new(replaying);
        let mut feed = feed::open(
            self.log,
            &replaying,
            &self.range,
            Arc::clone(&self.on_progress),
        )
        .await?;
        dispatch::run(&replaying, feed.deliveries(), future::pending().boxed()).await?;
        Ok(Replayed {
            cut_short: feed.finish()?,
            counts: replaying.counters.read(),
            inbox: replaying.name.clone(),
        })
    }
}

impl<Db: Database> fmt::Debug for Replay<'_, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("range", &self.range)
            .finish_non_exhaustive()
    }
}
