//! What is waiting in a service's database, in counts.

use chrono::{DateTime, Utc};
use esp_core::Error;
use serde::Serialize;

use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Sql, sql};
use crate::store::recoveries;
use crate::store::recoveries::Recovery;

/// What is waiting in a service's database. Its parts are read one after another.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// When it was read, by the database's clock.
    pub at: DateTime<Utc>,
    /// How many relays are alive.
    pub relays: i64,
    /// Rows that are yet to be published, by topic.
    pub pending: Vec<Tally>,
    /// Parked rows and those behind them, by topic.
    pub parked: Vec<Tally>,
    /// Dead letters and the events held behind them, by consumer.
    pub dead_letters: Vec<Tally>,
    /// Executions in doubt, by action.
    pub in_doubt: Vec<Tally>,
    /// Executions that another system has yet to finish, by action.
    pub pending_executions: Vec<Tally>,
    /// Proposals that wait for a person, by type.
    pub escalations: Vec<Tally>,
    /// A proposer's proposals that have been with the ruler or the gate for over a minute, by action.
    pub unanswered: Vec<Tally>,
    /// Admitted actions whose outside call could not be sent, and will be tried again, by action.
    pub unsent: Vec<Tally>,
    /// Timers that were due over a minute ago, by kind.
    pub overdue_timers: Vec<Tally>,
    /// The consumers that are paused, or cannot apply an erasure.
    pub paused: Vec<Paused>,
    /// Offsets that are yet to be read again because the database forgot them, by consumer.
    pub recovering: Vec<Tally>,
    /// The recoveries of the last day, newest first, and at most a hundred.
    pub recoveries: Vec<Recovery>,
}

/// The event on which a consumer has been paused longest, in any of its running replicas.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Paused {
    /// The consumer's name.
    pub consumer: String,
    /// The event's place and id, and what it first failed with.
    pub detail: String,
    /// Since when it has waited.
    pub since: DateTime<Utc>,
}

/// How many things wait under one name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// A topic, a consumer, an action or an event type.
    pub name: String,
    /// At least 1.
    pub count: i64,
    /// Since when the first has waited.
    pub oldest: DateTime<Utc>,
}

macro_rules! tally {
    ($name:literal, $since:literal, $($rows:tt)+) => {
        &sql!("SELECT" $name ", count(*), min(" $since ") FROM" $($rows)+ "GROUP BY 1 ORDER BY 1")
    };
}

impl<Db: Database> Outbox<Db> {
    /// Counts what is waiting. It reads the whole backlog, so do not call it in a tight loop.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn status(&self) -> Result<Status, Error> {
        self.status_with(
            self.tally(tally!("consumer", "stored_at", "esp_dead_letters"))
                .await?,
        )
        .await
    }

    /// As [`status`](Self::status), but it counts each [group](Self::dead_letter_groups) of dead letters only up to `count_to`.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn quick_status(&self, count_to: usize) -> Result<Status, Error> {
        let groups = self
            .dead_letter_groups(&Default::default(), count_to)
            .await?;
        let tallies = groups
            .chunk_by(|a, b| a.consumer == b.consumer)
            .filter_map(|groups| {
                let (count, oldest) = (
                    groups.iter().map(|it| it.count).sum(),
                    groups.iter().map(|it| it.oldest).min()?,
                );
                Some(Tally {
                    name: groups.first()?.consumer.clone(),
                    count,
                    oldest,
                })
                .filter(|_| count > 0)
            });
        self.status_with(tallies.collect()).await
    }

    async fn status_with(&self, dead_letters: Vec<Tally>) -> Result<Status, Error> {
        const RELAYS: Sql = sql!("SELECT" NOW ", count(*) FROM esp_relays WHERE expires_at >" NOW);
        const RECOVERING: Sql = sql!(
            "SELECT consumer, CAST(sum(catch_up_to - next_offset) AS bigint), min(stored_at)"
            "FROM esp_positions WHERE next_offset < catch_up_to GROUP BY 1 ORDER BY 1"
        );
        const UNANSWERED: Sql = sql!(
            "SELECT action, count(*), min(updated_at) FROM esp_proposals WHERE ended_at IS NULL AND state = 'pending'"
            "AND updated_at < (SELECT" NOW "-" (DURATION "60000000") ") GROUP BY 1 ORDER BY 1"
        );
        const UNSENT: Sql = sql!(
            "SELECT substr(kind, 10), count(*), min(due_at) FROM esp_timers"
            "WHERE kind > 'esp:call ' AND kind < 'esp:call!' GROUP BY 1 ORDER BY 1"
        );
        let relays = RELAYS.list(self.pool(), &[], |mut row| Ok((row.get()?, row.get()?)));
        let (at, relays) = relays.await?.pop().unwrap_or_default();
        Ok(Status {
            at,
            relays,
            pending: self
                .tally(tally!("topic", "enqueued_at", "esp_outbox"))
                .await?,
            parked: self
                .tally(tally!("topic", "enqueued_at", "esp_parked"))
                .await?,
            dead_letters,
            in_doubt: self
                .tally(tally!(
                    "action", "started_at", "esp_executions WHERE state IN ('running', 'in-doubt')"
                    "AND (state = 'in-doubt' OR deadline <=" NOW ")"
                ))
                .await?,
            pending_executions: self
                .tally(tally!(
                    "action",
                    "started_at",
                    "esp_executions WHERE state = 'pending'"
                ))
                .await?,
            escalations: self
                .tally(tally!("proposal_type", "escalated_at", "esp_escalations"))
                .await?,
            unanswered: self.tally(&UNANSWERED).await?,
            unsent: self.tally(&UNSENT).await?,
            overdue_timers: self.tally(tally!(
                "kind", "due_at", "esp_timers WHERE purpose <> 'resolve' AND due_at < (SELECT" NOW "-" (DURATION "60000000") ")"
            )).await?,
            paused: self.paused().await?,
            recovering: self.tally(&RECOVERING).await?,
            recoveries: recoveries::recent(self.pool()).await?,
        })
    }

    async fn paused(&self) -> Result<Vec<Paused>, Error> {
        const PAUSED: Sql = sql!(
            "SELECT consumer, paused_on, paused_since FROM esp_replicas"
            "WHERE paused_since IS NOT NULL AND expires_at >" NOW
            "UNION ALL SELECT consumer, failure, failing_since FROM esp_erasure_positions"
            "WHERE failure IS NOT NULL AND failed_at >" NOW "-" (DURATION "300000000") "ORDER BY 1, 3"
        );
        let paused = PAUSED.list(self.pool(), &[], |mut row| {
            let (consumer, detail, since) = (row.get()?, row.get()?, row.get()?);
            Ok(Paused {
                consumer,
                detail,
                since,
            })
        });
        let mut paused = paused.await?;
        paused.dedup_by(|later, longest| later.consumer == longest.consumer);
        Ok(paused)
    }

    async fn tally(&self, rows: &Sql) -> Result<Vec<Tally>, Error> {
        let tallies = rows.list(self.pool(), &[], |mut row| {
            let (name, count, oldest) = (row.get()?, row.get()?, row.get()?);
            Ok(Tally {
                name,
                count,
                oldest,
            })
        });
        tallies.await
    }
}
