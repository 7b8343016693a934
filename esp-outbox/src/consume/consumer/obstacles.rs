//! What keeps an event from being handled: a dead letter of its subject, or an inbox that has
//! forgotten its time. One statement asks for both, and for the database's start.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use esp_core::__private::Identity;
use esp_core::{Error, Reason, Refusal};

use crate::store::database::{Arg, Column, Database, Sql, sql};

/// The subjects that have a dead letter, each with its source.
pub(super) type Blocked = HashSet<(String, String)>;

/// For each source, the time before which the inbox may have forgotten events.
#[derive(Default)]
pub(super) struct Watermarks(HashMap<String, DateTime<Utc>>);

#[derive(Default)]
pub(super) struct Obstacles {
    pub(super) blocked: Blocked,
    pub(super) watermarks: Watermarks,
    /// Read unless there were no events.
    pub(super) server_start: Option<i64>,
}

impl Obstacles {
    pub(super) async fn to<Db: Database>(
        conn: &mut Db::Connection,
        consumer: &str,
        events: &[&Identity],
    ) -> Result<Self, Error> {
        // Most consumers have no dead letter, and then no subject is looked up.
        const READ: Sql = sql!(
            "SELECT source, NULL, purged_before, NULL" ["::bigint" | ""] "FROM esp_watermarks WHERE consumer = $1"
            "UNION ALL SELECT NULL, NULL, NULL," SERVER_START
            "UNION ALL SELECT source, subject, NULL, NULL FROM"
            ["unnest((SELECT $2::text[]), (SELECT $3::text[])) AS asked (source, subject)"
             | "(SELECT value ->> 0 AS source, value ->> 1 AS subject FROM json_each($2)) asked"]
            "WHERE (SELECT min(source) FROM esp_dead_letters WHERE consumer = $1) IS NOT NULL"
            "AND (SELECT 1 FROM esp_dead_letters d"
            "WHERE d.consumer = $1 AND d.source = asked.source AND d.subject = asked.subject LIMIT 1) = 1"
        );
        let mut found = Self::default();
        if events.is_empty() {
            return Ok(found);
        }
        let table = Arg::Table(vec![
            Column::Text(events.iter().map(|e| e.event.source()).collect()),
            Column::Text(events.iter().map(|e| &*e.subject).collect()),
        ]);
        for mut row in READ.rows::<Db>(conn, &[consumer.into(), table]).await? {
            match (row.nullable()?, row.nullable()?, row.nullable()?) {
                (Some(source), Some(subject), _) => drop(found.blocked.insert((source, subject))),
                (Some(source), _, Some(time)) => drop(found.watermarks.0.insert(source, time)),
                _ => found.server_start = row.nullable()?,
            }
        }
        Ok(found)
    }
}

/// Whether an event has neither an inbox mark nor an obstacle, for a handler that runs before it is
/// marked; and the database's start.
pub(super) async fn none_to_unmarked<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    identity: &Identity,
) -> Result<(bool, i64), Error> {
    const ASK: Sql = sql!(
        "SELECT NOT EXISTS (SELECT 1 FROM esp_inbox WHERE consumer = $1 AND source = $2 AND event_id = $3)"
        "AND NOT EXISTS (SELECT 1 FROM esp_dead_letters WHERE consumer = $1 AND source = $2 AND subject = $4),"
        "(SELECT purged_before FROM esp_watermarks WHERE consumer = $1 AND source = $2)," SERVER_START
    );
    let Identity { event, subject, .. } = identity;
    let args = [consumer, event.source(), event.id(), subject].map(Into::into);
    let mut row = ASK.one::<Db>(conn, &args).await?;
    let (is_clear, watermark): (bool, _) = (row.get()?, row.nullable()?);
    Ok((
        is_clear && check_age(identity, watermark.as_ref()).is_ok(),
        row.get()?,
    ))
}

impl Watermarks {
    pub(super) fn check(&self, event: &Identity) -> Result<(), Refusal> {
        check_age(event, self.0.get(event.event.source()))
    }
}

/// Refuses an event of which the inbox can no longer say whether it was handled.
fn check_age(event: &Identity, watermark: Option<&DateTime<Utc>>) -> Result<(), Refusal> {
    match watermark.zip(event.recorded_at) {
        Some((watermark, recorded)) if recorded < *watermark => Err(Refusal::new(
            Reason::TooOld,
            format!(
                "it was recorded at {recorded}, and the inbox has forgotten events from before \
                 {watermark}: redrive it only if it was never handled"
            ),
        )),
        _ => Ok(()),
    }
}
