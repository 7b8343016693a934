//! Removing a subject's bytes from esp's tables.
//!
//! What would go on by itself, or holds money, stops the erasure. The statements that remove leave such rows alone
//! too, since one can appear after the check.

use std::collections::BTreeSet;
use std::time::Duration;

use esp_core::{Error, ErrorKind};

use super::report::ErasureReport;
use super::request::Scope;
use super::timers;
use crate::consume::dead_letters::queue::advance_subject;
use crate::publish::outbox::parked::{STOPPED, TURN};
use crate::store::database::{Arg, Column, Database, Sql, advisory_lock, fragment, sql};

// In each statement `$1` is the subject, `$2` its bytes, `$3` whether any topic counts, and `$4` those that do.
fragment!(ON_TOPIC = "($3 OR topic" (IN "$4") ")");
fragment!(HAS_KEY = "key = $2 AND" ON_TOPIC);
fragment!(ITS_LETTERS = "esp_dead_letters WHERE (subject = $1 OR key = $2) AND" ON_TOPIC);
fragment!(ITS_EXECUTIONS = "esp_executions WHERE subject = $1 AND" ON_TOPIC);
fragment!(UNSETTLED = "state IN ('running', 'in-doubt', 'pending')");
// A denial by release 0.1.0 has no subject, and is found only by its business key.
fragment!(ITS_ATTEMPTS = "id IN (SELECT id FROM esp_attempts WHERE subject = $1 AND" ON_TOPIC
    "UNION ALL SELECT id FROM esp_attempts WHERE business_key = $1 AND subject IS NULL AND $3"
    "UNION ALL SELECT a.id FROM esp_attempts a JOIN (SELECT executor, action, business_key FROM" ITS_EXECUTIONS ") e"
    "USING (executor, action, business_key) WHERE a.subject IS NULL)");
fragment!(NO_BYTES = ["''::bytea" | "x''"]);

const OBSTACLES: [(&str, Sql); 5] = [
    (
        "events that are still to be published",
        sql!("SELECT count(*) FROM esp_outbox WHERE" HAS_KEY),
    ),
    (
        "events that wait behind a parked one, which must be redriven or discarded first",
        sql!("SELECT count(*) FROM esp_parked WHERE" HAS_KEY "AND coalesce(reason, $5) = $5"),
    ),
    (
        "events that wait behind a dead letter, which must be redriven or discarded first",
        sql!("SELECT count(*) FROM" ITS_LETTERS "AND waiting"),
    ),
    (
        "executions that are still to be settled",
        sql!("SELECT count(*) FROM" ITS_EXECUTIONS "AND" UNSETTLED),
    ),
    (
        "escalations that only an upgraded ruler can dismiss, once it has run",
        sql!("SELECT count(*) FROM esp_escalations WHERE" HAS_KEY "AND request IS NULL"),
    ),
];

/// An execution keeps its business key and its state, which stop a second one. Its value becomes empty and not
/// null, since a recovery would fill that from Kafka again.
const REMOVALS: [(&str, Sql); 7] = [
    (
        "esp_receipts",
        sql!("DELETE FROM esp_receipts WHERE" HAS_KEY "RETURNING 1"),
    ),
    (
        "esp_parked",
        sql!(
            "DELETE FROM esp_parked WHERE" HAS_KEY "AND reason <> $5 AND NOT EXISTS (SELECT 1 FROM esp_parked behind"
            "WHERE behind.lane = esp_parked.lane AND behind.reason IS NULL) RETURNING 1"
        ),
    ),
    (
        "esp_escalations",
        sql!("DELETE FROM esp_escalations WHERE" HAS_KEY "AND request IS NOT NULL RETURNING 1"),
    ),
    (
        "esp_withdrawals",
        sql!(
            "UPDATE esp_withdrawals SET ground = substr(ground, 1," ["strpos" | "instr"] "(ground, ' '))"
            "WHERE length(ground) >" ["strpos" | "instr"] "(ground, ' ') AND (executor, action, event_id) IN"
            "(SELECT executor, action, proposal_id FROM esp_attempts WHERE" ITS_ATTEMPTS
            "UNION SELECT executor, action, business_key FROM esp_attempts WHERE" ITS_ATTEMPTS ") RETURNING 1"
        ),
    ),
    (
        "esp_attempts",
        sql!("UPDATE esp_attempts SET detail = '' WHERE detail <> '' AND" ITS_ATTEMPTS "RETURNING 1"),
    ),
    (
        "esp_executions",
        sql!(
            "UPDATE esp_executions SET headers =" NO_BYTES ", value =" NO_BYTES ", detail = '' WHERE subject = $1 AND" ON_TOPIC
            "AND NOT" UNSETTLED "AND (value IS NULL OR length(value) > 0 OR detail <> '') RETURNING 1"
        ),
    ),
    (
        "esp_proposals",
        sql!(
            "UPDATE esp_proposals SET data = '', detail = '' WHERE subject = $1 AND" ON_TOPIC "AND (data <> '' OR detail <> '') RETURNING 1"
        ),
    ),
];

/// Removes the scope's subjects, and says how many proposals are left for their rulers to dismiss.
pub(super) async fn remove<Db: Database>(
    conn: &mut Db::Connection,
    scope: &Scope,
    report: &mut ErasureReport,
) -> Result<usize, Error> {
    const LETTERS: Sql =
        sql!("DELETE FROM" ITS_LETTERS "AND NOT waiting RETURNING consumer, source, subject");
    if !scope.subjects.is_empty() {
        advisory_lock::<Db>(conn, TURN).await?;
    }
    let (mut dismissed, mut queues) = (
        0,
        BTreeSet::<(String, Option<String>, Option<String>)>::new(),
    );
    for subject in &scope.subjects {
        let rows_before = report.rows();
        let topics = Column::Text(scope.topics.iter().map(String::as_str).collect());
        let args: [Arg<'_>; 5] = [
            subject.as_str().into(),
            subject.as_bytes().into(),
            scope.topics.is_empty().into(),
            topics.into(),
            STOPPED.into(),
        ];
        for (what, count) in &OBSTACLES {
            refuse_if_any(subject, what, count.one::<Db>(conn, &args).await?.get()?)?;
        }
        for (table, removal) in &REMOVALS {
            report.count(table, removal.rows::<Db>(conn, &args).await?.len());
        }
        for mut row in LETTERS.rows::<Db>(conn, &args).await? {
            report.count("esp_dead_letters", 1);
            queues.insert((row.get()?, row.nullable()?, row.nullable()?));
        }
        // After the escalations, in the order in which a ruler locks the two.
        let timers = timers::remove::<Db>(conn, scope, subject).await?;
        refuse_if_any(
            subject,
            "admitted actions whose call is still to be sent",
            timers.calls as i64,
        )?;
        report.count("esp_timers", timers.cancelled);
        dismissed += timers.dismissed;
        if report.rows() == rows_before && timers.dismissed == 0 {
            report.subjects_without_rows.push(subject.clone());
        }
    }
    for (consumer, source, subject) in queues {
        if let Some((source, subject)) = source.zip(subject) {
            advance_subject::<Db>(conn, &consumer, &source, &subject, Duration::ZERO).await?;
        }
    }
    Ok(dismissed)
}

/// Whether there are denials with details that cannot be told to be any subject's.
pub(super) async fn has_unattributed_denials<Db: Database>(
    conn: &mut Db::Connection,
) -> Result<bool, Error> {
    const ANY: Sql = sql!(
        "SELECT 1 FROM esp_attempts WHERE subject IS NULL AND proposal_id IS NOT NULL AND detail <> '' LIMIT 1"
    );
    Ok(ANY.row::<Db>(conn, &[]).await?.is_some())
}

fn refuse_if_any(subject: &str, what: &str, count: i64) -> Result<(), Error> {
    match count {
        0 => Ok(()),
        _ => Err(Error::new(
            ErrorKind::Conflict,
            format!("nothing was erased, because the subject {subject:?} has {what} ({count})"),
        )),
    }
}
