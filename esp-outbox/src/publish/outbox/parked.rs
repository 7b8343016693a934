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
use crate::store::intervention::Authorisation;
use crate::store::page::Page;

const TURN: &str = "parked";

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
        const LIST: Sql = sql!(
            "SELECT id, topic, key, headers, value, reason, enqueued_at,"
            "(SELECT count(*) FROM esp_parked w WHERE w.lane = p.lane AND w.id > p.id)"
            "FROM esp_parked p WHERE reason IS NOT NULL AND id > $1 ORDER BY id LIMIT $2"
        );
        LIST.list(
            self.pool(),
            &[page.after.into(), page.size.into()],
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

    /// Puts a parked event back in the outbox, in front of those that waited for it.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if no event is parked under `id`.
    pub async fn redrive_parked(&self, id: i64, by: &Authorisation) -> Result<(), Error> {
        self.unpark(id, true, by).await
    }

    /// Gives a parked event up for good, and lets those that waited for it go.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if no event is parked under `id`.
    pub async fn discard_parked(&self, id: i64, by: &Authorisation) -> Result<(), Error> {
        self.unpark(id, false, by).await
    }

    /// A long queue goes back in several transactions. Between them its first row has a reason, so
    /// that after a crash it is listed, and can be redriven.
    async fn unpark(&self, id: i64, keep: bool, by: &Authorisation) -> Result<(), Error> {
        const FIND: Sql = sql!(
            "SELECT lane, topic, key, headers, value FROM esp_parked WHERE id = $1 AND reason IS NOT NULL"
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
            .row::<Db>(&mut tx, &[id.into()])
            .await?
            .ok_or_else(absent)?;
        let (lane, record) = (row.get::<i64>()?, row.record()?);
        let event = String::from_utf8_lossy(record.headers().get("ce_id").unwrap_or_default());
        let target = format!("outbox row {id}: event {event} for {}", record.topic());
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
        "UPDATE esp_parked SET reason = coalesce(reason, 'a redrive of its subject stopped here')"
        "WHERE id = (SELECT min(id) FROM esp_parked WHERE lane = $1) RETURNING id"
    );
    RESTORE.run::<Db>(conn, &[lane.into()]).await?;
    CLEAR.run::<Db>(conn, &[lane.into()]).await?;
    Ok(MARK.row::<Db>(conn, &[lane.into()]).await?.is_some())
}
