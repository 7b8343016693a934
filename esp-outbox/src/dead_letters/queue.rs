//! Dead letters as the consumer uses them: a queue for each subject.
//!
//! Only a subject's first row can be due. Whoever adds or removes a row then takes a turn and makes
//! the first row due if it is waiting. So of two that race, the later sees what the earlier did,
//! and no row is stranded.

use std::collections::HashSet;

use esp_core::__private::Identity;
use esp_core::transport::{Position, Record};
use esp_core::{Error, EventRef, Reason, Refusal};
use sha2::{Digest, Sha256};
use sqlx::Pool;

use super::{DeadLetter, with_columns};
use crate::database::{Arg, Column, Database, Sql, sql, take_turn};

/// Which of these events' subjects have a row, as source and subject.
pub(crate) async fn held<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    events: &[&Identity],
) -> Result<HashSet<(String, String)>, Error> {
    const HELD: Sql = sql!(
        "SELECT source, subject FROM"
        ["unnest($2::text[], $3::text[]) AS asked (source, subject)"
         | "(SELECT value ->> 0 AS source, value ->> 1 AS subject FROM json_each($2)) asked"]
        "WHERE (SELECT 1 FROM esp_dead_letters d"
        "WHERE d.consumer = $1 AND d.source = asked.source AND d.subject = asked.subject LIMIT 1) = 1"
    );
    let table = Arg::Table(vec![
        Column::Text(events.iter().map(|e| e.event.source()).collect()),
        Column::Text(events.iter().map(|e| &*e.subject).collect()),
    ]);
    let rows = HELD.rows::<Db>(conn, &[consumer.into(), table]).await?;
    rows.into_iter()
        .map(|mut row| Ok((row.get()?, row.get()?)))
        .collect()
}

/// Adds a row, and says so. A record that is delivered again from the same place adds none.
pub(crate) async fn store<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    (record, position): (&Record, Position),
    genuine: Option<&Identity>,
    refusal: &Refusal,
) -> Result<bool, Error> {
    const INSERT: Sql = sql!(
        "INSERT INTO esp_dead_letters (consumer, digest, topic, record_partition, record_offset,"
        "key, headers, value, source, event_id, subject, reason, detail, waiting)"
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)"
        "ON CONFLICT (consumer, digest) DO NOTHING RETURNING id"
    );
    let digest = digest(record, position, genuine.is_some());
    let waiting = refusal.reason() == Reason::Held;
    let args = [
        consumer.into(),
        digest[..].into(),
        record.topic().into(),
        i64::from(position.partition()).into(),
        position.offset().into(),
        record.key().into(),
        record.headers().as_packed().into(),
        record.value().into(),
        genuine.map(|e| e.event.source()).into(),
        genuine.map(|e| e.event.id()).into(),
        genuine.map(|e| &*e.subject).into(),
        refusal.reason().as_str().into(),
        refusal.detail().into(),
        waiting.into(),
    ];
    let is_new = INSERT.row::<Db>(conn, &args).await?.is_some();
    if let Some(event) = genuine.filter(|_| waiting) {
        advance_subject::<Db>(conn, consumer, event.event.source(), &event.subject).await?;
    }
    Ok(is_new)
}

/// The bytes count too, because a recreated topic uses its offsets again. So does genuineness: a
/// record that was refused once may pass later, and its inbox key then needs a row that holds it.
fn digest(record: &Record, position: Position, genuine: bool) -> [u8; 32] {
    let mut digest = Sha256::new_with_prefix([u8::from(genuine)]);
    digest.update(position.partition().to_be_bytes());
    digest.update(position.offset().to_be_bytes());
    let (topic, headers) = (record.topic().as_bytes(), record.headers().as_packed());
    for part in [Some(topic), record.key(), Some(headers), record.value()] {
        digest.update(
            part.map_or(u64::MAX, |part| part.len() as u64)
                .to_be_bytes(),
        );
        digest.update(part.unwrap_or_default());
    }
    digest.finalize().into()
}

/// After `letter` was marked or removed, makes due whichever row is next.
pub(crate) async fn advance<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    letter: &DeadLetter,
) -> Result<(), Error> {
    const ALONE: Sql = sql!("UPDATE esp_dead_letters SET due_at =" NOW "WHERE id = $1");
    match letter
        .event
        .as_ref()
        .map(EventRef::source)
        .zip(letter.subject.as_deref())
    {
        Some((source, subject)) => advance_subject::<Db>(conn, consumer, source, subject).await,
        None => ALONE.run::<Db>(conn, &[letter.id.into()]).await,
    }
}

async fn advance_subject<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    source: &str,
    subject: &str,
) -> Result<(), Error> {
    const FIRST: Sql = sql!(
        "UPDATE esp_dead_letters SET due_at =" NOW "WHERE waiting AND due_at IS NULL AND id ="
        "(SELECT min(id) FROM esp_dead_letters WHERE consumer = $1 AND source = $2 AND subject = $3)"
    );
    take_turn::<Db>(conn, &format!("dead letters of {consumer}")).await?;
    FIRST
        .run::<Db>(conn, &[consumer, source, subject].map(Into::into))
        .await
}

/// Takes the next row that is due, and keeps other replicas off it for half a minute. That only
/// saves work: it is [`take`] that lets a row run once.
pub(crate) async fn next_due<Db: Database>(
    pool: &Pool<Db>,
    consumer: &str,
) -> Result<Option<DeadLetter>, Error> {
    const ANY: Sql = sql!(
        "SELECT id FROM esp_dead_letters WHERE consumer = $1 AND due_at <=" ["now()" | "unixepoch('subsec') * 1e6"]
        "ORDER BY due_at LIMIT 1"
    );
    const LEASE: Sql = with_columns!([
        "UPDATE esp_dead_letters SET due_at =" NOW ["+ interval '30 seconds'" | "+ 30000000"]
        "WHERE id = $1 AND due_at <=" NOW "RETURNING"
    ]);
    // Reading first keeps an idle consumer from taking SQLite's write lock.
    while let Some(id) = ANY
        .list(pool, &[consumer.into()], |mut row| row.get::<i64>())
        .await?
        .pop()
    {
        if let Some(letter) = LEASE
            .list(pool, &[id.into()], DeadLetter::read)
            .await?
            .pop()
        {
            return Ok(Some(letter));
        }
    }
    Ok(None)
}

pub(crate) async fn is_due<Db: Database>(
    conn: &mut Db::Connection,
    id: i64,
) -> Result<bool, Error> {
    const DUE: Sql = sql!("SELECT id FROM esp_dead_letters WHERE id = $1 AND due_at IS NOT NULL");
    Ok(DUE.row::<Db>(conn, &[id.into()]).await?.is_some())
}

/// Removes a row that is due, or says that somebody else has dealt with it.
pub(crate) async fn take<Db: Database>(conn: &mut Db::Connection, id: i64) -> Result<bool, Error> {
    const TAKE: Sql =
        sql!("DELETE FROM esp_dead_letters WHERE id = $1 AND due_at IS NOT NULL RETURNING id");
    Ok(TAKE.row::<Db>(conn, &[id.into()]).await?.is_some())
}

/// Leaves a row that was tried again where it is, with its new reason.
pub(crate) async fn fail_again<Db: Database>(
    conn: &mut Db::Connection,
    id: i64,
    refusal: &Refusal,
) -> Result<(), Error> {
    const FAIL: Sql = sql!(
        "UPDATE esp_dead_letters SET reason = $2, detail = $3, waiting = false, due_at = NULL"
        "WHERE id = $1 AND due_at IS NOT NULL"
    );
    let args = [
        id.into(),
        refusal.reason().as_str().into(),
        refusal.detail().into(),
    ];
    FAIL.run::<Db>(conn, &args).await
}
