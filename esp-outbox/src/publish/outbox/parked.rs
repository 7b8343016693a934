//! Rows that the broker refused for good, and the rows of their subjects behind them.
//!
//! They live in a table of their own, so that the relay's scan never passes over them. Every move
//! between the two tables takes its turn, so no row is left behind one that has gone.

use chrono::{DateTime, Utc};
use esp_core::transport::Record;
use esp_core::{Error, ErrorKind};
use sqlx::Pool;

use super::by_id::{self, RowKey};
use crate::publish::outbox::Outbox;
use crate::store::database::{Arg, Database, Planning, Session, Sql, advisory_lock, sql};
use crate::store::intervention::{Authorisation, Remedy};
use crate::store::page::Page;

pub(crate) const TURN: &str = "parked";
/// The reason of a sound event that only marks where a long queue is to go on.
pub(crate) const STOPPED: &str = "a redrive of its subject stopped here";

/// An event that the broker refused for good. Later events of its subject wait behind it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Parked {
    /// Its id in the outbox.
    pub id: i64,
    /// The record that was refused.
    pub record: Record,
    /// What the broker said.
    pub reason: String,
    /// When it was enqueued.
    pub enqueued_at: DateTime<Utc>,
    /// How many later rows wait behind it.
    pub waiting: i64,
}

/// Which parked events. All that is set must hold, and the default is all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct ParkedFilter {
    topic: Option<String>,
    reason: Option<String>,
}

impl ParkedFilter {
    /// Only those for this topic.
    pub fn topic(mut self, name: impl Into<String>) -> Self {
        self.topic = Some(name.into());
        self
    }

    /// Only those whose reason has this text in it.
    pub fn reason(mut self, text: impl Into<String>) -> Self {
        self.reason = Some(text.into());
        self
    }
}

/// The events for one topic that were parked for one reason.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ParkedGroup {
    /// The topic.
    pub topic: String,
    /// What the broker said.
    pub reason: String,
    /// How many there are, without those that wait behind them.
    pub count: i64,
    /// When the first was enqueued.
    pub oldest: DateTime<Utc>,
}

/// Moves rows of one subject aside: a refused row with its `reason`, or with none, rows that are
/// still behind a parked one.
pub(crate) async fn park<Db: Database>(
    pool: &Pool<Db>,
    rows: &[RowKey],
    reason: Option<&str>,
) -> Result<(), Error> {
    const COPY: Sql = sql!(
        "INSERT INTO esp_parked"
        "SELECT id, lane, topic, key, headers, value, enqueued_at, $1 FROM esp_outbox o"
        "WHERE (id, enqueued_at) IN (SELECT"
        ["* FROM unnest($2::bigint[], $3::timestamptz[])" | "value ->> 0, value ->> 1 FROM json_each($2)"]
        ") AND ($1 IS NOT NULL"
        "OR EXISTS (SELECT 1 FROM esp_parked p WHERE p.lane = o.lane AND p.id < o.id))"
        "RETURNING id, enqueued_at"
    );
    let mut session = Session::open(pool).await?;
    let mut tx = session.begin_planning_afresh().await?;
    advisory_lock::<Db>(&mut tx, TURN).await?;
    let copied = COPY
        .rows::<Db>(
            &mut tx,
            &[reason.into(), Arg::Table(by_id::columns(rows).into())],
        )
        .await?;
    let copied = copied
        .into_iter()
        .map(|mut row| RowKey::read(&mut row))
        .collect::<Result<_, _>>()?;
    by_id::DELETE
        .pick(Planning::Afresh)
        .run::<Db>(&mut tx, &[by_id::deletion::<Db>(copied)])
        .await?;
    tx.commit().await
}

impl<Db: Database> Outbox<Db> {
    /// Lists the events that the broker refused for good.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn parked(&self, page: Page) -> Result<Vec<Parked>, Error> {
        self.find_parked(&ParkedFilter::default(), page).await
    }

    /// Groups the parked events by topic and reason, and gives the `most` largest groups.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn parked_groups(&self, most: usize) -> Result<Vec<ParkedGroup>, Error> {
        const LIST: Sql = sql!(
            "SELECT topic, reason, count(*), min(enqueued_at) FROM esp_parked WHERE reason IS NOT NULL"
            "GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT $1"
        );
        LIST.list(self.pool(), &[most.into()], |mut row| {
            Ok(ParkedGroup {
                topic: row.get()?,
                reason: row.get()?,
                count: row.get()?,
                oldest: row.get()?,
            })
        })
        .await
    }

    /// Lists the parked events that a filter takes.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn find_parked(
        &self,
        filter: &ParkedFilter,
        page: Page,
    ) -> Result<Vec<Parked>, Error> {
        const LIST: Sql = sql!(
            "SELECT id, topic, key, headers, value, reason, enqueued_at,"
            "(SELECT count(*) FROM esp_parked w WHERE w.lane = p.lane AND w.id > p.id)"
            "FROM esp_parked p WHERE reason IS NOT NULL AND ($3 IS NULL OR topic = $3)"
        "AND ($4 IS NULL OR" ["strpos" | "instr"] "(reason, $4) > 0) AND id > $1 ORDER BY id LIMIT $2"
        );
        LIST.list(
            self.pool(),
            &[
                page.after.into(),
                page.size.into(),
                filter.topic.as_deref().into(),
                filter.reason.as_deref().into(),
            ],
            |mut row| {
                Ok(Parked {
                    id: row.get()?,
                    record: row.record()?,
                    reason: row.get()?,
                    enqueued_at: row.get()?,
                    waiting: row.get()?,
                })
            },
        )
        .await
    }

    /// Lists the records that wait behind a parked event, with their ids.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn parked_behind(
        &self,
        parked: &Parked,
        page: Page,
    ) -> Result<Vec<(i64, Record)>, Error> {
        const LIST: Sql = sql!(
            "SELECT id, topic, key, headers, value FROM esp_parked WHERE lane = (SELECT lane FROM esp_parked WHERE id = $1)"
            "AND id > $2 ORDER BY id LIMIT $3"
        );
        let args = [
            parked.id.into(),
            page.after.max(parked.id).into(),
            page.size.into(),
        ];
        LIST.list(self.pool(), &args, |mut row| {
            Ok((row.get()?, row.record()?))
        })
        .await
    }

    /// Puts a parked event back in the outbox, in front of those that waited for it.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if no event is parked under `id`.
    pub async fn redrive_parked(&self, id: i64, by: &Authorisation) -> Result<(), Error> {
        self.unpark((id, None), Remedy::Redrive, by).await
    }

    /// Gives a parked event up for good, and lets those that waited for it go.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if no event is parked under `id`.
    pub async fn discard_parked(&self, id: i64, by: &Authorisation) -> Result<(), Error> {
        self.unpark((id, None), Remedy::Discard, by).await
    }

    /// A long queue goes back in several transactions. Between them its first row has a reason, so
    /// that after a crash it is listed, and can be redriven.
    pub(crate) async fn unpark(
        &self,
        (id, enqueued_at): (i64, Option<DateTime<Utc>>),
        remedy: Remedy,
        by: &Authorisation,
    ) -> Result<(), Error> {
        const FIND: Sql = sql!(
            "SELECT lane, topic, key, headers, value, reason FROM esp_parked WHERE id = $1 AND reason IS NOT NULL"
        "AND ($2 IS NULL OR enqueued_at = $2)"
        );
        const DISCARD: Sql = sql!("DELETE FROM esp_parked WHERE id = $1");

        let mut session = Session::open(self.pool()).await?;
        let mut tx = session.begin().await?;
        advisory_lock::<Db>(&mut tx, TURN).await?;
        let absent = || {
            Error::new(
                ErrorKind::NotFound,
                format!("no event is parked under {id}"),
            )
        };
        let mut row = FIND
            .row::<Db>(&mut tx, &[id.into(), enqueued_at.into()])
            .await?
            .ok_or_else(absent)?;
        let (lane, record) = (row.get::<i64>()?, row.record()?);
        let event = String::from_utf8_lossy(record.headers().get("ce_id").unwrap_or_default());
        let target = format!("outbox row {id}: event {event} for {}", record.topic());
        // No filter may take a sound event away.
        let keep =
            remedy == Remedy::Redrive || (enqueued_at.is_some() && row.get::<String>()? == STOPPED);
        let operation = if keep {
            "redrive-parked"
        } else {
            "discard-parked"
        };
        by.record::<Db>(&mut tx, operation, &target).await?;
        if !keep {
            DISCARD.run::<Db>(&mut tx, &[id.into()]).await?;
        }
        loop {
            let more = restore_some::<Db>(&mut tx, lane).await?;
            tx.commit().await?;
            self.wake().notify_one();
            if !more {
                return Ok(());
            }
            tx = session.begin().await?;
            advisory_lock::<Db>(&mut tx, TURN).await?;
        }
    }
}

/// Moves a subject's first parked rows back to the outbox, and says whether any are left.
async fn restore_some<Db: Database>(conn: &mut Db::Connection, lane: i64) -> Result<bool, Error> {
    const RESTORE: Sql = sql!(
        "INSERT INTO esp_outbox (id, lane, topic, key, headers, value, enqueued_at)"
        "SELECT id, lane, topic, key, headers, value, enqueued_at FROM esp_parked"
        "WHERE lane = $1 ORDER BY id LIMIT 10000"
    );
    const CLEAR: Sql = sql!(
        "DELETE FROM esp_parked WHERE id IN (SELECT id FROM esp_parked WHERE lane = $1 ORDER BY id LIMIT 10000)"
    );
    const MARK: Sql = sql!(
        "UPDATE esp_parked SET reason = coalesce(reason, $2)"
        "WHERE id = (SELECT min(id) FROM esp_parked WHERE lane = $1) RETURNING id"
    );
    RESTORE.run::<Db>(conn, &[lane.into()]).await?;
    CLEAR.run::<Db>(conn, &[lane.into()]).await?;
    Ok(MARK
        .row::<Db>(conn, &[lane.into(), STOPPED.into()])
        .await?
        .is_some())
}
