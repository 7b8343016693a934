//! Writing rows so that, within a subject, id order is commit order.
//!
//! A writer locks its subjects before it takes ids, and holds the locks until it ends. SQLite has
//! one writer at a time anyway.
//!
//! A subject's lock is its row in `esp_subject_locks`. Release 0.1 takes an advisory lock instead,
//! one of 4,096 *stripes* that subjects share. We take that too, in shared mode, which waits for a
//! writer of that release and for no other. Above `READ COMMITTED`, locking a row that is newer than
//! the snapshot is an error, so such a writer takes its stripe exclusively and locks no row.

use std::collections::BTreeSet;

use esp_core::__private::Sealed;
use esp_core::Error;
use esp_core::transport::Record;
use sha2::{Digest, Sha256};
use sqlx::Pool;

use crate::store::database::{Arg, Column, Database, Dialect, Sql, fragment, sql};

const STRIPES: i64 = 4096;

/// How many bytes of records one statement carries, give or take a record.
const STATEMENT_BYTES: usize = 4 << 20;

// Takes `stripe`, and says whether the subject's row must be locked too. Each shared stripe takes a
// place in the server's lock table, so transactions that need over 512 take turns, and together
// cannot fill it. `more` is added to the transaction's count.
fragment!(
    TAKE_STRIPE = ["CASE WHEN stripe IS NULL THEN false
        WHEN current_setting('transaction_isolation') <> 'read committed'
        THEN pg_advisory_xact_lock('esp_outbox'::regclass::int, stripe::int) IS NULL
        WHEN CASE WHEN set_config('esp.stripes',
                (coalesce(nullif(current_setting('esp.stripes', true), '')::int, 0) + more)::text, true)::int <= 512
            THEN true ELSE pg_advisory_xact_lock('esp_outbox'::regclass::int, -1) IS NOT NULL END
        THEN pg_advisory_xact_lock_shared('esp_outbox'::regclass::int, stripe::int) IS NOT NULL END" | ""]
);

// Ends an insert of a lock's row. It locks one that is there, and changes nothing.
fragment!(
    OR_LOCK_IT =
        ["ON CONFLICT (lane) DO UPDATE SET lane = excluded.lane WHERE false RETURNING 1)" | ""]
);

/// The aggregates make every lock be held before the first id is taken.
const INSERT_MANY: Sql = sql!(
    ["WITH striped AS (SELECT bool_and(" | ""] TAKE_STRIPE [") AS is_shared FROM (
        SELECT stripe, (place = 1)::int * cardinality($1) AS more
        FROM unnest($1::bigint[]) WITH ORDINALITY wanted (stripe, place)) counted
      ), locked AS (INSERT INTO esp_subject_locks
        SELECT lane FROM striped, unnest($2::bigint[]) lane WHERE is_shared ORDER BY lane" | ""]
    OR_LOCK_IT
    "INSERT INTO esp_outbox (lane, topic, key, headers, value)"
    ["SELECT lane, topic, key, headers, value FROM (SELECT count(*) FROM locked) held,
        unnest($3::bigint[], $4::text[], $5::bytea[], $6::bytea[], $7::bytea[])
        WITH ORDINALITY AS event (lane, topic, key, headers, value, place) ORDER BY place"
     | "SELECT value ->> 0, value ->> 1, unhex(value ->> 2), unhex(value ->> 3), unhex(value ->> 4)
        FROM json_each($3) ORDER BY key"]
);

/// With a null stripe, it takes no lock.
const INSERT_ONE: Sql = sql!(
    ["WITH locked AS (INSERT INTO esp_subject_locks SELECT $2 FROM (SELECT $1::bigint, 1) wanted (stripe, more) WHERE" | ""]
    TAKE_STRIPE
    OR_LOCK_IT
    "INSERT INTO esp_outbox (lane, topic, key, headers, value) SELECT $2, $3, $4, $5, $6"
    ["FROM (SELECT count(*) FROM locked) held" | ""]
);

pub(super) async fn insert<Db: Database>(
    conn: &mut Db::Connection,
    events: &[Sealed],
    lock: bool,
) -> Result<(), Error> {
    let records = events.iter().flat_map(|event| &event.records);
    let rows: Vec<_> = records.map(|record| (lane(record), record)).collect();
    let stripe = |lane: i64| lane.rem_euclid(STRIPES);

    if let [(lane, record)] = rows[..] {
        let args = [
            Arg::Int(lock.then(|| stripe(lane))),
            lane.into(),
            record.topic().into(),
            record.key().into(),
            record.headers().as_packed().into(),
            record.value().into(),
        ];
        return INSERT_ONE.run_unhurried::<Db>(conn, &args).await;
    }

    let mut lanes: BTreeSet<_> = rows.iter().map(|row| row.0).filter(|_| lock).collect();
    let mut stripes: BTreeSet<_> = lanes.iter().copied().map(stripe).collect();
    let mut rest = &rows[..];
    while !rest.is_empty() {
        let mut bytes = 0;
        let full = rest.iter().position(|(_, record)| {
            bytes += record.size();
            bytes >= STATEMENT_BYTES
        });
        let (chunk, later) = rest.split_at(full.map_or(rest.len(), |last| last + 1));
        // The first statement takes the locks of all.
        let [stripes, lanes] = [&mut stripes, &mut lanes]
            .map(|all| Column::Int(std::mem::take(all).into_iter().collect()));
        let args = [stripes.into(), lanes.into(), table(chunk)];
        INSERT_MANY.run_unhurried::<Db>(conn, &args).await?;
        rest = later;
    }
    Ok(())
}

/// Deletes the rows of the locks that nobody holds.
pub(crate) async fn clear_subject_locks<Db: Database>(pool: &Pool<Db>) -> Result<(), Error> {
    const CLEAR: Sql = sql!(
        "WITH gone AS (DELETE FROM esp_subject_locks WHERE lane = ANY (ARRAY("
        "SELECT lane FROM esp_subject_locks LIMIT 5000 FOR UPDATE SKIP LOCKED)) RETURNING 1)"
        "SELECT count(*) = 5000 FROM gone"
    );
    let mut is_more = Db::DIALECT == Dialect::Postgres;
    while is_more {
        is_more = CLEAR.list(pool, &[], |mut row| row.get::<bool>()).await? == [true];
    }
    Ok(())
}

fn table<'a>(rows: &[(i64, &'a Record)]) -> Arg<'a> {
    let bytes =
        |part: fn(&Record) -> &[u8]| Column::Bytes(rows.iter().map(|row| part(row.1)).collect());
    Arg::Table(vec![
        Column::Int(rows.iter().map(|row| row.0).collect()),
        Column::Text(rows.iter().map(|row| row.1.topic()).collect()),
        bytes(|record| record.key().unwrap_or_default()),
        bytes(|record| record.headers().as_packed()),
        bytes(|record| record.value().unwrap_or_default()),
    ])
}

/// Names a subject of a topic. It is stored, so every release must compute the same number.
/// Two subjects that collide merely share an order.
fn lane(record: &Record) -> i64 {
    let topic = Sha256::new_with_prefix(record.topic()).chain_update([0]);
    let digest = topic
        .chain_update(record.key().unwrap_or_default())
        .finalize();
    digest.first_chunk().copied().map_or(0, i64::from_be_bytes)
}
