//! The inbox: which events a consumer has dealt with.

use std::collections::HashSet;

use esp_core::__private::Identity;
use esp_core::{Error, EventRef};
use sqlx::Pool;

use crate::store::database::{Arg, Column, Database, Planning, Sql, sql};

/// Which of the events that were claimed had no mark.
pub(super) enum Fresh {
    /// So none was there twice, either.
    All,
    Only(HashSet<EventRef>),
}

impl Fresh {
    /// Whether this is the first copy of one of them.
    pub(super) fn take(&mut self, event: &EventRef) -> bool {
        match self {
            Self::All => true,
            Self::Only(fresh) => fresh.remove(event),
        }
    }
}

/// Marks these events, and returns those that were not marked before.
///
/// It waits for any other transaction that is marking one of them, so of two consumers that both
/// believe they own a partition, one handles the event. They mark in one order, and cannot deadlock.
pub(super) async fn claim<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    events: &[&Identity],
) -> Result<Fresh, Error> {
    // Nearly always every event is new, and then PostgreSQL answers with one row of nulls.
    const CLAIM: Sql = sql!(
        ["WITH new AS (" | ""] "INSERT INTO esp_inbox (consumer, source, event_id, recorded_at) SELECT $1,"
        ["* FROM unnest((SELECT $2::text[]), (SELECT $3::text[]), (SELECT $4::timestamptz[]))"
         | "value ->> 0, value ->> 1, value ->> 2 FROM json_each($2)"]
        "WHERE true ON CONFLICT DO NOTHING RETURNING source, event_id"
        ["), tally AS (SELECT count(*) = cardinality($3::text[]) AS is_whole FROM new)
          SELECT source, event_id FROM new WHERE NOT (SELECT is_whole FROM tally)
          UNION ALL SELECT NULL, NULL FROM tally WHERE is_whole" | ""]
    );
    if events.is_empty() {
        return Ok(Fresh::All);
    }
    let mut events = events.to_vec();
    events.sort_by_key(|e| (e.event.source(), e.event.id()));
    let rows = CLAIM
        .rows::<Db>(conn, &[consumer.into(), table(&events)])
        .await?
        .into_iter();
    let fresh: Option<_> = rows.map(|mut row| row.event()).collect::<Result<_, _>>()?;
    Ok(fresh.map_or(Fresh::All, Fresh::Only))
}

pub(super) async fn contains<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    event: &EventRef,
) -> Result<bool, Error> {
    const FIND: Sql =
        sql!("SELECT 1 FROM esp_inbox WHERE consumer = $1 AND source = $2 AND event_id = $3");
    let args = [consumer, event.source(), event.id()].map(Into::into);
    Ok(FIND.row::<Db>(conn, &args).await?.is_some())
}

/// Whether this transaction's marks are still there, given one of them. PostgreSQL need not look if
/// the transaction is the one that we began.
pub(super) async fn are_marks_intact<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    event: &EventRef,
) -> Result<bool, Error> {
    const FIND: Sql = sql!(
        "SELECT" ["current_setting('esp.began', true) IS NOT DISTINCT FROM 'on' OR" | ""]
        "EXISTS (SELECT 1 FROM esp_inbox WHERE consumer = $1 AND source = $2 AND event_id = $3)"
    );
    let args = [consumer, event.source(), event.id()].map(Into::into);
    FIND.one::<Db>(conn, &args).await?.get()
}

/// Removes the mark of an event that was claimed and not dealt with.
pub(super) async fn release<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    event: &EventRef,
) -> Result<(), Error> {
    const DELETE: Sql =
        sql!("DELETE FROM esp_inbox WHERE consumer = $1 AND source = $2 AND event_id = $3");
    let args = [consumer, event.source(), event.id()].map(Into::into);
    DELETE.run::<Db>(conn, &args).await
}

/// Those of these events that have no mark, and are too young for it to have been purged.
pub(super) async fn unmarked<Db: Database>(
    pool: &Pool<Db>,
    consumer: &str,
    events: &[&Identity],
) -> Result<HashSet<EventRef>, Error> {
    const FIND: Sql = sql!(
        "SELECT source, event_id FROM"
        ["unnest($2::text[], $3::text[], $4::timestamptz[]) AS e (source, event_id, recorded_at)"
         | "(SELECT value ->> 0 AS source, value ->> 1 AS event_id, value ->> 2 AS recorded_at FROM json_each($2)) e"]
        "WHERE (SELECT 1 FROM esp_inbox i WHERE i.consumer = $1 AND i.source = e.source AND i.event_id = e.event_id) IS NULL"
        "AND NOT EXISTS (SELECT 1 FROM esp_watermarks w"
        "WHERE w.consumer = $1 AND w.source = e.source AND e.recorded_at < w.purged_before)"
    );
    let args = [consumer.into(), table(events)];
    let found = FIND.list_with(Planning::Afresh, pool, &args, |mut row| row.event());
    Ok(found.await?.into_iter().flatten().collect())
}

fn table<'a>(events: &[&'a Identity]) -> Arg<'a> {
    Arg::Table(vec![
        Column::Text(events.iter().map(|e| e.event.source()).collect()),
        Column::Text(events.iter().map(|e| e.event.id()).collect()),
        Column::Time(events.iter().map(|e| e.recorded_at).collect()),
    ])
}

/// Whether a consumer of this name has dealt with any event.
pub(super) async fn exists<Db: Database>(pool: &Pool<Db>, consumer: &str) -> Result<bool, Error> {
    const ANY: Sql = sql!("SELECT 1 FROM esp_inbox WHERE consumer = $1 LIMIT 1");
    Ok(!ANY
        .list(pool, &[consumer.into()], |_| Ok(()))
        .await?
        .is_empty())
}
