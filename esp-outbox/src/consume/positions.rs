//! Where each consumer stands in each partition: the table, and what an operator can do with it.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use esp_core::__private::positions::{Anchor, Bookmark};
use esp_core::transport::Position;
use esp_core::{Error, ErrorKind};
use serde::Serialize;
use sqlx::Pool;

use crate::publish::outbox::Outbox;
use crate::store::database::{Arg, Column, Database, Session, Sql, sql};
use crate::store::intervention::Authorisation;

/// Where a consumer stands in one partition, by its own database. It is a moment behind its work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StoredPosition {
    /// The consumer's name.
    pub consumer: String,
    /// The topic, as the cluster names it.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The first offset that is not finished.
    pub next: i64,
    /// Where its group began. It never reads before this.
    pub start: i64,
    /// While it reads again what the database forgot, the offset at which that is done.
    pub recovering_to: Option<i64>,
    /// When it last moved.
    pub stored_at: DateTime<Utc>,
}

impl<Db: Database> Outbox<Db> {
    /// Lists every consumer's position in each partition that has given it a record.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn positions(&self) -> Result<Vec<StoredPosition>, Error> {
        const LIST: Sql = sql!(
            "SELECT consumer, topic, record_partition, next_offset, start_offset,"
            "CASE WHEN next_offset < catch_up_to THEN catch_up_to END, stored_at"
            "FROM esp_positions WHERE next_offset IS NOT NULL ORDER BY 1, 2, 3"
        );
        LIST.list(self.pool(), &[], |mut row| {
            Ok(StoredPosition {
                consumer: row.get()?,
                topic: row.get()?,
                partition: row.parse(|n: i64| n.try_into().ok())?,
                next: row.get()?,
                start: row.get()?,
                recovering_to: row.nullable()?,
                stored_at: row.get()?,
            })
        })
        .await
    }

    /// Has a consumer go on from `to`, within a second if it is running. Forwards, it skips events
    /// for good. Backwards, its inbox drops those that it has had.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if it has no position in that partition, and
    /// [`Invalid`](ErrorKind::Invalid) if `to` is before where its group began.
    pub async fn move_position(
        &self,
        consumer: &str,
        topic: &str,
        to: Position,
        by: &Authorisation,
    ) -> Result<(), Error> {
        const FIND: Sql = sql!(
            "SELECT next_offset, start_offset FROM esp_positions WHERE consumer = $1 AND topic = $2"
            "AND record_partition = $3 AND next_offset IS NOT NULL" ["FOR UPDATE" | ""]
        );
        const MOVE: Sql = sql!(
            "UPDATE esp_positions SET next_offset = $4, reader = $5, move_id = $5, is_moved = true, catch_up_to = 0,"
            "anchor_offset = NULL, anchor_time = NULL, stored_at =" NOW
            "WHERE consumer = $1 AND topic = $2 AND record_partition = $3"
        );
        let (partition, offset) = (to.partition(), to.offset());
        let place = format!("{consumer} in {topic} partition {partition}");
        let which = || [consumer.into(), topic.into(), i64::from(partition).into()];
        let mut session = Session::open(self.pool()).await?;
        let mut tx = session.begin().await?;
        let Some(mut row) = FIND.row::<Db>(&mut tx, &which()).await? else {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no position of {place}"),
            ));
        };
        let (next, start): (i64, i64) = (row.get()?, row.get()?);
        if offset < start {
            let message = format!(
                "{place} began at offset {start}, and never reads before that: to handle earlier \
                 events, use a live replay"
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let operation = if offset > next {
            "skip-offsets"
        } else {
            "rewind-offsets"
        };
        by.record::<Db>(
            &mut tx,
            operation,
            &format!("{place}: from {next} to {offset}"),
        )
        .await?;
        let args = Vec::from_iter(
            which()
                .into_iter()
                .chain([offset, random_name()].map(Arg::from)),
        );
        MOVE.run::<Db>(&mut tx, &args).await?;
        tx.commit().await
    }
}

/// For a reader or a log.
pub(crate) fn random_name() -> i64 {
    uuid::Uuid::new_v4().as_u64_pair().1.cast_signed()
}

/// A consumer's rows, by topic and partition. Each has the database's present start.
pub(crate) async fn read<Db: Database>(
    pool: &Pool<Db>,
    consumer: &str,
) -> Result<HashMap<(String, i32), Bookmark>, Error> {
    const READ: Sql = sql!(
        "SELECT topic, record_partition, next_offset, start_offset, anchor_offset, anchor_time, log_id,"
        "reader, catch_up_to, is_moved, move_id, (SELECT" SERVER_START ") FROM esp_positions WHERE consumer = $1"
    );
    let args = [consumer.into()];
    let rows = READ.list(pool, &args, |mut row| {
        let (topic, partition) = (row.get::<String>()?, row.parse(|n: i64| n.try_into().ok())?);
        let (next, start) = (row.nullable()?, row.nullable()?);
        let anchor = row.nullable()?.zip(row.nullable()?);
        let bookmark = Bookmark {
            topic: topic.clone(),
            partition,
            next,
            stored: next,
            start,
            anchor: anchor.map(|(offset, time)| Anchor { offset, time }),
            log_id: row.get()?,
            reader: row.get()?,
            catch_up_to: row.get()?,
            is_moved: row.get()?,
            move_id: row.get()?,
            server_start: row.get()?,
        };
        Ok(((topic, partition), bookmark))
    });
    Ok(rows.await?.into_iter().collect())
}

/// Fails if the database is read-only, or if the role may not change positions.
pub(crate) async fn check_writable<Db: Database>(pool: &Pool<Db>) -> Result<(), Error> {
    const NOTHING: Sql = sql!("UPDATE esp_positions SET reader = reader WHERE false");
    NOTHING.apply(pool, &[]).await
}

/// Writes each bookmark over the row of the reader that is given with it, or where there is none.
/// Gives the readers whose bookmarks it wrote. It writes none for another start of the database.
pub(crate) async fn write<Db: Database>(
    pool: &Pool<Db>,
    consumer: &str,
    rows: &[(&Bookmark, i64)],
) -> Result<Vec<i64>, Error> {
    const WRITE: Sql = sql!(
        "WITH given (topic, part, next, start, anchor, time, log_id, reader, catch_up_to, is_moved, move_id, server_start, replaces) AS (SELECT"
        ["* FROM unnest($2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[],
            $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[], $14::bigint[]))"
         | "value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6,
            value ->> 7, value ->> 8, value ->> 9, value ->> 10, value ->> 11, value ->> 12 FROM json_each($2))"]
        "INSERT INTO esp_positions (consumer, topic, record_partition, next_offset, start_offset,"
        "anchor_offset, anchor_time, log_id, reader, catch_up_to, is_moved, move_id)"
        "SELECT $1, topic, part, next, start, anchor, time, log_id, reader, catch_up_to, is_moved = 1, move_id"
        "FROM given WHERE server_start = (SELECT" SERVER_START ") ORDER BY topic, part"
        "ON CONFLICT (consumer, topic, record_partition) DO UPDATE SET next_offset = excluded.next_offset,"
        "start_offset = excluded.start_offset, anchor_offset = excluded.anchor_offset,"
        "anchor_time = excluded.anchor_time, log_id = excluded.log_id, reader = excluded.reader,"
        "catch_up_to = excluded.catch_up_to, is_moved = excluded.is_moved, move_id = excluded.move_id,"
        "stored_at = excluded.stored_at"
        "WHERE esp_positions.reader = (SELECT replaces FROM given WHERE given.reader = excluded.reader)"
        "RETURNING reader"
    );
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let column = |cell: fn(&Bookmark) -> Option<i64>| {
        Column::NullableInt(rows.iter().map(|row| cell(row.0)).collect())
    };
    let table = Arg::Table(vec![
        Column::Text(rows.iter().map(|row| &*row.0.topic).collect()),
        column(|it| Some(it.partition.into())),
        column(|it| it.next),
        column(|it| it.start),
        column(|it| Some(it.anchor?.offset)),
        column(|it| Some(it.anchor?.time)),
        column(|it| Some(it.log_id)),
        column(|it| Some(it.reader)),
        column(|it| Some(it.catch_up_to)),
        column(|it| Some(it.is_moved.into())),
        column(|it| Some(it.move_id)),
        column(|it| Some(it.server_start)),
        Column::Int(rows.iter().map(|row| row.1).collect()),
    ]);
    WRITE
        .list(pool, &[consumer.into(), table], |mut row| row.get())
        .await
}
