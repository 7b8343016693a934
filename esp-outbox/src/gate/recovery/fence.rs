//! Keeping a gate shut between a new start of its database and the end of its recovery.
//!
//! A gate that nothing has ever recovered has no fence in the database, for nothing would open it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::transport::History;
use esp_core::{Action, Error, ErrorKind};
use tokio::time::Instant;

use crate::database::{Database, Sql, sql};
use crate::gate::Shared;
use crate::gate::ledger::scoped;

/// How often a busy gate notes that its ledger is still whole, which shortens its next recovery.
const NOTE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(in crate::gate) struct Fence {
    /// What the gate recovers from by itself, if it was given that. It is locked while it does.
    log: tokio::sync::Mutex<Option<Arc<dyn History>>>,
    last_note: Mutex<Option<Instant>>,
}

/// When the ledger was last known to be whole.
pub(super) struct LastCheck {
    pub(super) server_start: Option<i64>,
    pub(super) at: Option<DateTime<Utc>>,
}

impl<A: Action, Db: Database> Shared<A, Db> {
    /// Whether the ledger that this transaction sees may have forgotten executions.
    pub(in crate::gate) async fn is_fenced(
        &self,
        conn: &mut Db::Connection,
    ) -> Result<bool, Error> {
        const READ: Sql = sql!(
            "SELECT" SERVER_START ", (SELECT server_start FROM esp_gates WHERE executor = $1 AND action = $2)"
        );
        let mut row = READ.one::<Db>(conn, &scoped::<A>([])).await?;
        let (now, checked): (i64, Option<i64>) = (row.get()?, row.nullable()?);
        Ok(!self.calls.are_written_under(now) || checked.is_some_and(|checked| checked != now))
    }

    /// Does as much of the recovery as this gate can by itself, and fails if that is not enough.
    pub(in crate::gate) async fn get_past_fence(&self) -> Result<(), Error> {
        let log = self.fence.log.lock().await;
        let server_start = self.outbox.server_start().await?;
        self.write_calls_back(server_start).await?;
        let checked = self.last_check().await?.server_start;
        match &*log {
            _ if checked.is_none_or(|checked| checked == server_start) => Ok(()),
            Some(log) => self.recover_from(&**log).await,
            None => Err(Error::new(
                ErrorKind::Unavailable,
                "the database has started anew, and nothing is executed until the gate's \
                 consumer, or `Gate::recover`, has compared the ledger with Kafka",
            )),
        }
    }

    pub(super) async fn recover_with(&self, log: Arc<dyn History>) -> Result<(), Error> {
        let mut kept = self.fence.log.lock().await;
        self.recover_from(&**kept.insert(log)).await
    }

    async fn recover_from(&self, log: &dyn History) -> Result<(), Error> {
        let server_start = self.outbox.server_start().await?;
        self.write_calls_back(server_start).await?;
        self.retake_from_outcomes(log).await?;
        self.note_checked(server_start).await
    }

    /// A ledger that was never checked is taken to be whole up to its newest execution.
    pub(super) async fn last_check(&self) -> Result<LastCheck, Error> {
        const READ: Sql = sql!(
            "SELECT server_start, checked_at FROM esp_gates WHERE executor = $1 AND action = $2"
        );
        const BEGIN: Sql = sql!(
            "INSERT INTO esp_gates (executor, action, checked_at) VALUES ($1, $2, (SELECT started_at"
            "FROM esp_executions WHERE executor = $1 AND action = $2 ORDER BY id DESC LIMIT 1))"
            "ON CONFLICT DO NOTHING"
        );
        let (pool, args) = (self.outbox.pool(), scoped::<A>([]));
        loop {
            let read = READ.list(pool, &args, |mut row| {
                let (server_start, at) = (row.nullable()?, row.nullable()?);
                Ok(LastCheck { server_start, at })
            });
            match read.await?.pop() {
                Some(check) => return Ok(check),
                None => BEGIN.apply(pool, &args).await?,
            }
        }
    }

    pub(super) async fn note_checked(&self, server_start: i64) -> Result<(), Error> {
        const NOTE: Sql = sql!(
            "UPDATE esp_gates SET server_start = $3, checked_at =" NOW
            "WHERE executor = $1 AND action = $2 AND $3 =" SERVER_START
        );
        NOTE.apply(self.outbox.pool(), &scoped::<A>([server_start.into()]))
            .await
    }

    /// Moves the time of the last check on, now and then, unless the database has started anew since.
    pub(in crate::gate) async fn note_still_whole(&self) {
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
