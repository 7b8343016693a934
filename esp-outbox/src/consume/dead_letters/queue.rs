//! Dead letters as the consumer uses them: a queue for each subject.
//!
//! Only a subject's first row can be due. Whoever adds or removes a row then takes a turn and makes
//! the first row due if it is waiting. So of two that race, the later sees what the earlier did,
//! and no row is stranded.

use std::collections::BTreeSet;
use std::time::Duration;

use esp_core::__private::{Identity, Sequence, check_text};
use esp_core::transport::{Position, Record};
use esp_core::{Error, EventRef, Reason, Refusal};
use sha2::{Digest, Sha256};
use sqlx::Pool;

use super::DeadLetter;
use crate::store::database::{Arg, Column, Database, Sql, advisory_lock, sql};

/// Whether any row has an inbox key.
pub(crate) async fn any_genuine<Db: Database>(
    pool: &Pool<Db>,
    consumer: &str,
) -> Result<bool, Error> {
    const ANY: Sql =
        sql!("SELECT 1 FROM esp_dead_letters WHERE consumer = $1 AND source IS NOT NULL LIMIT 1");
    Ok(!ANY
        .list(pool, &[consumer.into()], |_| Ok(()))
        .await?
        .is_empty())
}

/// Whether any row has its turn.
pub(crate) async fn any_due<Db: Database>(pool: &Pool<Db>, consumer: &str) -> Result<bool, Error> {
    const ANY: Sql = sql!(
        "SELECT EXISTS (SELECT 1 FROM esp_dead_letters WHERE consumer = $1 AND due_at IS NOT NULL)"
    );
    Ok(ANY
        .list(pool, &[consumer.into()], |mut row| row.get::<bool>())
        .await?
        == [true])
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
        "key, headers, value, source, event_id, subject, reason, detail, waiting, sequence, sequence_epoch, event_type)"
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)"
        "ON CONFLICT (consumer, digest) DO NOTHING RETURNING id"
    );
    let digest = digest(record, position, genuine.is_some());
    let waiting = refusal.reason() == Reason::Held;
    let sequence = genuine.and_then(|e| e.sequence);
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
        Arg::Int(sequence.map(|it| it.number)),
        sequence.map_or(0, |it| it.epoch).into(),
        event_type(record).filter(|_| genuine.is_some()).into(),
    ];
    Ok(INSERT.row::<Db>(conn, &args).await?.is_some())
}

fn event_type(record: &Record) -> Option<&str> {
    let claimed = str::from_utf8(record.headers().get("ce_type")?).ok();
    claimed.filter(|name| check_text("", name).is_ok())
}

/// Puts a readable copy of an event in the place of one whose major version could not be read.
pub(crate) async fn rescue<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    (record, position): (&Record, Position),
    event: &Identity,
) -> Result<bool, Error> {
    const REPLACE: Sql = sql!(
        "UPDATE esp_dead_letters SET topic = $5, key = $6, headers = $7, value = $8,"
        "record_partition = $9, record_offset = $10, reason = 'held', waiting = true"
        "WHERE consumer = $1 AND source = $2 AND subject = $3 AND event_id = $4"
        "AND reason = 'unsupported-version' RETURNING id"
    );
    let which = [
        consumer,
        event.event.source(),
        &event.subject,
        event.event.id(),
    ]
    .map(Arg::from);
    let place = [i64::from(position.partition()), position.offset()].map(Arg::from);
    let args: Vec<_> = which
        .into_iter()
        .chain(Arg::record(record))
        .chain(place)
        .collect();
    Ok(REPLACE.row::<Db>(conn, &args).await?.is_some())
}

/// The number of the first row of the event's subject, and the lowest of any of its rows.
pub(crate) async fn numbers<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    event: &Identity,
) -> Result<(Option<Sequence>, Option<Sequence>), Error> {
    const NUMBERS: Sql = sql!(
        "WITH own AS (SELECT id, sequence_epoch, sequence FROM esp_dead_letters WHERE consumer = $1 AND source = $2 AND subject = $3)"
        "SELECT * FROM (SELECT sequence_epoch, sequence FROM own ORDER BY id LIMIT 1) head LEFT JOIN"
        "(SELECT sequence_epoch, sequence FROM own WHERE sequence IS NOT NULL ORDER BY 1, 2 LIMIT 1) lowest ON true"
    );
    let args = [consumer, event.event.source(), &event.subject].map(Into::into);
    match NUMBERS.row::<Db>(conn, &args).await? {
        Some(mut row) => Ok((row.sequence()?, row.sequence()?)),
        None => Ok((None, None)),
    }
}

/// Lets the first row of the event's subject try again by itself, if a gap kept it.
pub(crate) async fn release_from_gap<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    event: &Identity,
) -> Result<(), Error> {
    const RELEASE: Sql = sql!(
        "UPDATE esp_dead_letters SET reason = 'held', waiting = true"
        "WHERE consumer = $1 AND source = $2 AND subject = $3 AND reason = 'out-of-sequence' AND NOT waiting"
    );
    let args = [consumer, event.event.source(), &event.subject].map(Into::into);
    RELEASE.run::<Db>(conn, &args).await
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
        Some((source, subject)) => {
            advance_subject::<Db>(conn, consumer, source, subject, Duration::ZERO).await
        }
        None => ALONE.run::<Db>(conn, &[letter.id.into()]).await,
    }
}

/// Must follow every change to a subject's rows, in the same transaction. A caller that has
/// the next row in hand gives a `lease`, which keeps other replicas off it.
pub(crate) async fn advance_subject<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    source: &str,
    subject: &str,
    lease: Duration,
) -> Result<(), Error> {
    const FIRST: Sql = sql!(
        "UPDATE esp_dead_letters SET due_at =" NOW "+" (DURATION "$4")
        "WHERE waiting AND due_at IS NULL AND id ="
        "(SELECT min(id) FROM esp_dead_letters WHERE consumer = $1 AND source = $2 AND subject = $3)"
    );
    advisory_lock::<Db>(conn, &format!("dead letters of {consumer}")).await?;
    FIRST
        .run::<Db>(
            conn,
            &[consumer.into(), source.into(), subject.into(), lease.into()],
        )
        .await
}

/// Reads the next row that is due, and the rows that wait behind it, up to about 4 MiB. It leaves
/// those whose types are in `left_to_others`.
///
/// Other replicas are kept off it for the time of `lease`. That only saves work: it is [`take`] that
/// lets a row run once, and in its turn.
pub(crate) async fn next_run<Db: Database>(
    pool: &Pool<Db>,
    consumer: &str,
    in_hand: Vec<i64>,
    left_to_others: &BTreeSet<String>,
    lease: Duration,
) -> Result<Vec<DeadLetter>, Error> {
    const ANY: Sql = sql!(
        "SELECT id FROM esp_dead_letters WHERE consumer = $1 AND due_at <=" ["now()" | "unixepoch('subsec') * 1e6"]
        "AND id NOT" (IN "$2") "AND coalesce(event_type, '') NOT" (IN "$3") "ORDER BY due_at LIMIT 1"
    );
    const LEASE: Sql = sql!(
        "UPDATE esp_dead_letters SET due_at =" NOW "+" (DURATION "$2")
        "WHERE id = $1 AND consumer = $3 AND due_at <=" NOW "RETURNING" LETTER_COLUMNS);
    const BEHIND: Sql = sql!(
        "SELECT" LETTER_COLUMNS "FROM (SELECT *, sum(length(headers) + coalesce(length(value), 0)) OVER (ORDER BY id) AS bytes"
        "FROM (SELECT * FROM esp_dead_letters WHERE consumer = $1 AND source = $2 AND subject = $3"
        "AND id > $4 ORDER BY id LIMIT 500) later) run WHERE bytes < 4194304 ORDER BY id"
    );
    let types = Column::Text(left_to_others.iter().map(String::as_str).collect());
    let args = [
        consumer.into(),
        Column::Int(in_hand.clone()).into(),
        types.into(),
    ];
    let is_ours = |letter: &DeadLetter| {
        event_type(&letter.record).is_none_or(|it| !left_to_others.contains(it))
    };
    // Reading first keeps an idle consumer from taking SQLite's write lock.
    while let Some(id) = ANY
        .list(pool, &args, |mut row| row.get::<i64>())
        .await?
        .pop()
    {
        let mut run = LEASE
            .list(
                pool,
                &[id.into(), lease.into(), consumer.into()],
                DeadLetter::read,
            )
            .await?;
        let Some(first) = run.first() else { continue };
        let (source, subject) = (
            first.event.as_ref().map(EventRef::source),
            first.subject.as_deref(),
        );
        let behind = [consumer.into(), source.into(), subject.into(), id.into()];
        let behind = BEHIND.list(pool, &behind, DeadLetter::read).await?;
        run.extend(behind.into_iter().take_while(|letter| {
            letter.waiting && !in_hand.contains(&letter.id) && is_ours(letter)
        }));
        return Ok(run);
    }
    Ok(Vec::new())
}

/// A statement on the row that [`which`] names. It does nothing unless that row is waiting and
/// first in its subject.
macro_rules! in_its_turn {
    ($statement:literal $($after:literal)?) => {
        sql!(
            $statement "WHERE id = $1 AND stored_at = $2 AND waiting"
            "AND NOT EXISTS (SELECT 1 FROM esp_dead_letters earlier"
            "WHERE earlier.consumer = esp_dead_letters.consumer AND earlier.source = esp_dead_letters.source"
            "AND earlier.subject = esp_dead_letters.subject AND earlier.id < $1)" $($after)?
        )
    };
}

/// An id alone could be another row's by now, if the database has gone back in time.
fn which(letter: &DeadLetter) -> [Arg<'static>; 2] {
    [letter.id.into(), letter.stored_at.into()]
}

pub(crate) async fn is_next<Db: Database>(
    conn: &mut Db::Connection,
    letter: &DeadLetter,
) -> Result<bool, Error> {
    const FIND: Sql = in_its_turn!("SELECT id FROM esp_dead_letters");
    Ok(FIND.row::<Db>(conn, &which(letter)).await?.is_some())
}

/// Removes a row so as to run it, or says that it is not its turn.
pub(crate) async fn take<Db: Database>(
    conn: &mut Db::Connection,
    letter: &DeadLetter,
) -> Result<bool, Error> {
    const TAKE: Sql = in_its_turn!("DELETE FROM esp_dead_letters" "RETURNING id");
    Ok(TAKE.row::<Db>(conn, &which(letter)).await?.is_some())
}

/// Leaves a row that was tried again where it is, with its new reason, or says that it is not its turn.
pub(crate) async fn fail_again<Db: Database>(
    conn: &mut Db::Connection,
    letter: &DeadLetter,
    refusal: &Refusal,
) -> Result<bool, Error> {
    const FAIL: Sql = in_its_turn!(
        "UPDATE esp_dead_letters SET reason = $3, detail = $4, waiting = false, due_at = NULL" "RETURNING id"
    );
    let why = [refusal.reason().as_str(), refusal.detail()].map(Arg::from);
    let args = Vec::from_iter(which(letter).into_iter().chain(why));
    Ok(FAIL.row::<Db>(conn, &args).await?.is_some())
}
