//! Keeping a gate shut between a new start of its database and the end of its recovery.
//!
//! A gate that nothing has ever recovered has no fence in the database, for nothing would open it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, Weak};
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::transport::History;
use esp_core::{Action, Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::govern::gate::GateState;
use crate::govern::gate::ledger::scoped;
use crate::store::database::{Database, Sql, sql};

/// How often a busy gate notes that its ledger is still whole, which shortens its next recovery.
const NOTE_INTERVAL: Duration = Duration::from_secs(10);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// A gate's row.
pub(super) struct LastCheck {
    pub(super) server_start: Option<i64>,
    /// When the ledger was last known to be whole.
    pub(super) at: Option<DateTime<Utc>>,
    consumer: Option<String>,
    pub(super) has_lost: bool,
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Does as much of the recovery as this gate can by itself, and fails if that is not enough.
    pub(super) async fn recover_alone(&self) -> Result<(), Error> {
        let log = self.fence.log.lock().await;
        let server_start = self.outbox.server_start().await?;
        self.write_calls_back(server_start).await?;
        let check = self.last_check().await?;
        let awaited = match (&*log, check.consumer) {
            _ if !self.fence.is_shut(check.server_start, server_start) => return Ok(()),
            (Some(log), None) => return self.recover_from(&**log).await,
            (_, Some(consumer)) => format!("the consumer {consumer:?}"),
            (None, None) => "the gate's consumer, or `Gate::recover`,".into(),
        };
        let message = format!(
            "the database has started anew, and nothing is executed until {awaited} has compared \
             the ledger with Kafka"
        );
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    pub(super) async fn recover_with(self: &Arc<Self>, log: Arc<dyn History>) -> Result<(), Error> {
        let mut kept = self.fence.log.lock().await;
        self.fence.was_checked.store(true, Relaxed);
        if self.barrier.source().is_none() {
            self.barrier
                .set_source(self.source(Arc::clone(&log), &self.opener));
        }
        if kept.replace(Arc::clone(&log)).is_none() {
            tokio::spawn(watch(Arc::downgrade(self)));
        }
        self.recover_from(&*log).await
    }

    async fn recover_from(&self, log: &dyn History) -> Result<(), Error> {
        let server_start = self.outbox.server_start().await?;
        self.write_calls_back(server_start).await?;
        self.retake_from_outcomes(log).await?;
        let check = self.last_check().await?;
        if check.has_lost && check.consumer.is_none() {
            let doubted = self.doubt_the_rest().await?;
            self.report(doubted, "rulings, or never saw them, and they are in doubt")
                .await?;
        }
        self.note_checked(server_start, None, true).await
    }

    /// A ledger that was never checked is taken to be whole up to its newest execution.
    pub(super) async fn last_check(&self) -> Result<LastCheck, Error> {
        const READ: Sql = sql!(
            "SELECT server_start, checked_at, consumer, has_lost FROM esp_gates WHERE executor = $1 AND action = $2"
        );
        const BEGIN: Sql = sql!(
            "INSERT INTO esp_gates (executor, action, checked_at) VALUES ($1, $2, (SELECT started_at"
            "FROM esp_executions WHERE executor = $1 AND action = $2 ORDER BY id DESC LIMIT 1))"
            "ON CONFLICT DO NOTHING"
        );
        let (pool, args) = (self.outbox.pool(), scoped::<A>([]));
        loop {
            let read = READ.list(pool, &args, |mut row| {
                Ok(LastCheck {
                    server_start: row.nullable()?,
                    at: row.nullable()?,
                    consumer: row.nullable()?,
                    has_lost: row.get()?,
                })
            });
            match read.await?.pop() {
                Some(check) => return Ok(check),
                None => BEGIN.apply(pool, &args).await?,
            }
        }
    }

    /// Tells whichever replica finishes the recovery, which may find nothing missing by then.
    pub(super) async fn note_loss(&self, conn: &mut Db::Connection) -> Result<(), Error> {
        const NOTE: Sql = sql!(
            "UPDATE esp_gates SET has_lost = true WHERE executor = $1 AND action = $2 AND NOT has_lost"
        );
        NOTE.run::<Db>(conn, &scoped::<A>([])).await
    }

    /// Opens the fence, unless that is for a consumer to do and this is none.
    pub(super) async fn note_checked(
        &self,
        server_start: i64,
        consumer: Option<&str>,
        has_mended_loss: bool,
    ) -> Result<(), Error> {
        const NOTE: Sql = sql!(
            "UPDATE esp_gates SET server_start = $3, consumer = $4, has_lost = has_lost AND NOT $5, checked_at =" NOW
            "WHERE executor = $1 AND action = $2 AND ($4 IS NOT NULL OR consumer IS NULL) AND $3 =" SERVER_START
        );
        let args = scoped::<A>([server_start.into(), consumer.into(), has_mended_loss.into()]);
        NOTE.apply(self.outbox.pool(), &args).await?;
        self.fence.was_checked.store(true, Relaxed);
        Ok(())
    }

    /// Moves the time of the last check on, now and then, unless the database has started anew since.
    pub(in crate::govern::gate) async fn note_still_whole(&self) {
        const NOTE: Sql = sql!(
            "UPDATE esp_gates SET checked_at =" NOW
            "WHERE executor = $1 AND action = $2 AND server_start =" SERVER_START
        );
        let is_due = {
            let mut last = (self.fence.last_note.lock()).unwrap_or_else(PoisonError::into_inner);
            let is_due = last.take_if(|it| it.elapsed() >= NOTE_INTERVAL).is_some();
            last.get_or_insert_with(Instant::now);
            is_due
        };
        if is_due && let Err(error) = NOTE.apply(self.outbox.pool(), &scoped::<A>([])).await {
            tracing::debug!("cannot note that the ledger is whole: {error:#}");
        }
    }
}

/// Has a gate that nobody submits to write back its calls, for the replicas that somebody does.
async fn watch<A: Action, Db: Database>(gate: Weak<GateState<A, Db>>) {
    loop {
        sleep(WATCH_INTERVAL).await;
        let Some(gate) = gate.upgrade() else { return };
        if let Err(error) = gate.recover_alone().await {
            tracing::debug!(action = A::CONTRACT.name(), "cannot recover yet: {error:#}");
        }
    }
}
