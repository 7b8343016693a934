//! The timers' statements.

use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::__private::{one_line, stable_id};
use esp_core::transport::{Headers, Record};
use esp_core::{Error, EventRef};
use sqlx::Pool;

use crate::store::database::{Arg, Column, Database, Dialect, Planning, Row, Sql, fragment, sql};

/// Begins the keys and the kinds of the library's own timers.
pub(crate) const OURS: &str = "esp:";

const TRIES_TO_TAKE: u32 = 10;
const BETWEEN_TRIES: Duration = Duration::from_millis(25);

/// A timer's row.
pub(crate) struct TimerRow {
    pub(crate) key: String,
    pub(crate) kind: String,
    pub(crate) purpose: String,
    /// New each time that it is set.
    pub(crate) token: String,
    pub(crate) records: Vec<Record>,
    pub(crate) due: DateTime<Utc>,
}

fragment!(TIMER_COLUMNS = "key, kind, purpose, token, records, due_at");
fragment!(INSERT_TIMER = "INSERT INTO esp_timers (" TIMER_COLUMNS ", next_at) VALUES ($1, $2, $3, $4, $5, $6, $6) ON CONFLICT (key)");
fragment!(IS_DUE = "<= (SELECT" NOW "+" (DURATION "$2") ")");

/// Takes the place of any timer with its key.
pub(super) const SET: Sql = sql!(
    INSERT_TIMER "DO UPDATE SET kind = $2, purpose = $3, token = $4, records = $5, due_at = $6,"
    "next_at = $6, failure = NULL"
);
pub(super) const CANCEL: Sql =
    sql!("DELETE FROM esp_timers WHERE key = $1 RETURNING"["''::bytea" | "x''"]);

/// The key of the library's timer of this kind for one event.
pub(crate) fn key_for(kind: &str, event: &EventRef) -> String {
    let id = event.id();
    let start = id.get(..id.floor_char_boundary(64)).unwrap_or_default();
    format!("{OURS}{start} {}", stable_id(&[kind, event.source(), id]))
}

pub(crate) fn new_token() -> String {
    uuid::Uuid::now_v7().to_string()
}

impl TimerRow {
    pub(crate) async fn set<Db: Database>(&self, conn: &mut Db::Connection) -> Result<(), Error> {
        let packed = pack(&self.records);
        SET.run::<Db>(conn, &self.args(&packed)).await
    }

    pub(crate) async fn set_if_absent<Db: Database>(&self, pool: &Pool<Db>) -> Result<(), Error> {
        const SET: Sql = sql!(INSERT_TIMER "DO NOTHING");
        SET.apply(pool, &self.args(&pack(&self.records))).await
    }

    pub(super) fn args<'a>(&'a self, packed: &'a Headers) -> Vec<Arg<'a>> {
        let texts =
            [&self.key, &self.kind, &self.purpose, &self.token].map(|it| it.as_str().into());
        texts
            .into_iter()
            .chain([packed.as_packed().into(), self.due.into()])
            .collect()
    }

    fn read<Db: Database>(mut row: Row<Db>) -> Result<Self, Error> {
        Ok(Self {
            key: row.get()?,
            kind: row.get()?,
            purpose: row.get()?,
            token: row.get()?,
            records: row.parse(unpack)?,
            due: row.get()?,
        })
    }

    /// Leaves it to be tried again when its lease ends.
    pub(crate) async fn note_failure<Db: Database>(
        &self,
        pool: &Pool<Db>,
        why: impl std::fmt::Display,
    ) {
        const NOTE: Sql = sql!("UPDATE esp_timers SET failure = $3 WHERE key = $1 AND token = $2");
        let why = one_line(why);
        tracing::warn!(kind = self.kind, "a timer will be tried again: {why}");
        let args = [&self.key, &self.token, &why].map(|it| it.as_str().into());
        if let Err(error) = NOTE.apply(pool, &args).await {
            tracing::debug!("cannot note a timer's failure: {error:#}");
        }
    }
}

/// Gives the timer with this key, and keeps others from it until the transaction ends.
pub(crate) async fn lock<Db: Database>(
    conn: &mut Db::Connection,
    key: &str,
) -> Result<Option<TimerRow>, Error> {
    const LOCK: Sql =
        sql!("UPDATE esp_timers SET purpose = purpose WHERE key = $1 RETURNING" TIMER_COLUMNS);
    let row = LOCK.row::<Db>(conn, &[key.into()]).await?;
    row.map(TimerRow::read).transpose()
}

/// Says whether there was one.
pub(crate) async fn cancel<Db: Database>(
    conn: &mut Db::Connection,
    key: &str,
) -> Result<bool, Error> {
    Ok(CANCEL.row::<Db>(conn, &[key.into()]).await?.is_some())
}

/// Removes those that are still as they were claimed, and gives their tokens. One that a transaction
/// is cancelling or moving is left alone, after a short wait: a claim that lost the race for a row
/// also locks it for a moment, and the timer would be a whole lease late.
pub(crate) async fn take<Db: Database>(
    conn: &mut Db::Connection,
    claimed: &[&TimerRow],
) -> Result<Vec<String>, Error> {
    const DELETE: Sql = sql! {
        postgres: "DELETE FROM esp_timers WHERE id = ANY (ARRAY(SELECT id FROM esp_timers
            WHERE key = ANY ($1) AND token = ANY ($2) FOR UPDATE SKIP LOCKED)) RETURNING token",
        sqlite: "DELETE FROM esp_timers WHERE key IN (SELECT value ->> 0 FROM json_each($1))
            AND token IN (SELECT value ->> 1 FROM json_each($1)) RETURNING token",
    };
    const LEFT: Sql =
        sql!("SELECT 1 FROM esp_timers WHERE key = ANY ($1) AND token = ANY ($2) LIMIT 1");
    let (keys, tokens) = claimed.iter().map(|it| (&*it.key, &*it.token)).unzip();
    let args = [Arg::Table(vec![Column::Text(keys), Column::Text(tokens)])];
    let mut taken = Vec::new();
    for _ in 0..TRIES_TO_TAKE {
        for mut row in DELETE.rows::<Db>(conn, &args).await? {
            taken.push(row.get()?);
        }
        let may_be_locked = Db::DIALECT == Dialect::Postgres && taken.len() < claimed.len();
        if !may_be_locked || LEFT.row::<Db>(conn, &args).await?.is_none() {
            break;
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
    Ok(taken)
}

/// Goes through the timers of one kind, in order of key.
pub(crate) async fn next_of_kind<Db: Database>(
    pool: &Pool<Db>,
    kind: &str,
    after: &str,
) -> Result<Option<TimerRow>, Error> {
    const NEXT: Sql = sql!("SELECT" TIMER_COLUMNS "FROM esp_timers WHERE kind = $1 AND key > $2 ORDER BY key LIMIT 1");
    Ok(NEXT
        .list_with(
            Planning::Afresh,
            pool,
            &[kind.into(), after.into()],
            TimerRow::read,
        )
        .await?
        .pop())
}

/// What a process asks for.
pub(crate) struct Wanted<'a> {
    pub(crate) kinds: &'a [String],
    /// How far a test's clock is ahead of the database's.
    pub(crate) ahead: Duration,
    /// Of each kind.
    pub(crate) most: usize,
    /// For how long no other process gets them.
    pub(crate) lease: Duration,
}

/// Claims timers that are due, oldest first.
pub(crate) async fn claim<Db: Database>(
    pool: &Pool<Db>,
    wanted: Wanted<'_>,
) -> Result<Vec<TimerRow>, Error> {
    // It only reads, so an idle poll does not wait for SQLite's writer.
    const KINDS: Sql = sql!(
        "SELECT name FROM" ["unnest($1::text[]) name" | "(SELECT value ->> 0 AS name FROM json_each($1))"]
        "WHERE (SELECT min(next_at) FROM esp_timers WHERE kind = name)" IS_DUE
    );
    const CLAIM: Sql = sql!(
        "UPDATE esp_timers SET next_at =" NOW "+" (DURATION "$3") "WHERE id" ["= ANY (ARRAY(" | "IN ("]
        "SELECT id FROM esp_timers WHERE kind = $1 AND next_at" IS_DUE "ORDER BY next_at LIMIT $4"
        ["FOR UPDATE SKIP LOCKED))" | ")"] "RETURNING" TIMER_COLUMNS
    );
    let Wanted {
        kinds,
        ahead,
        most,
        lease,
    } = wanted;
    let args = [
        Column::Text(kinds.iter().map(String::as_str).collect()).into(),
        ahead.into(),
    ];
    let mut claimed = Vec::new();
    for kind in KINDS
        .list_with(Planning::Afresh, pool, &args, |mut row| row.get::<String>())
        .await?
    {
        let args = [
            kind.as_str().into(),
            ahead.into(),
            (ahead + lease).into(),
            most.into(),
        ];
        claimed.extend(
            CLAIM
                .list_with(Planning::Afresh, pool, &args, TimerRow::read)
                .await?,
        );
    }
    claimed.sort_by_key(|timer| timer.due);
    Ok(claimed)
}

/// Records are stored as a list of byte strings, for which headers already have a format.
pub(super) fn pack(records: &[Record]) -> Headers {
    let mut packed = Headers::new();
    for record in records {
        packed.push(record.topic(), record.key());
        packed.push(record.headers().as_packed(), record.value());
    }
    packed
}

pub(crate) fn unpack(packed: Vec<u8>) -> Option<Vec<Record>> {
    let packed = Headers::from_packed(packed)?;
    let (mut pairs, mut records) = (packed.iter(), Vec::new());
    while let Some((topic, key)) = pairs.next() {
        let (headers, value) = pairs.next()?;
        let [key, value] = [key, value].map(|it| it.map(|bytes| bytes.to_vec().into()));
        let headers = Headers::from_packed(headers.into())?;
        records.push(Record::new(
            str::from_utf8(topic).ok()?,
            key,
            headers,
            value,
        ));
    }
    Some(records)
}
