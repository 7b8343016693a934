//! Writing rows so that, within a subject, id order is commit order.
//!
//! A writer locks its subjects before it takes ids, and holds the locks until it ends. SQLite has
//! one writer at a time anyway.

use std::collections::BTreeSet;

use esp_core::__private::Sealed;
use esp_core::Error;
use esp_core::transport::Record;
use sha2::{Digest, Sha256};

use crate::store::database::{Arg, Column, Database, Sql, sql};

/// Subjects share this many locks. A lock for each would exhaust PostgreSQL's lock table, which
/// by default has about 7,800 places for all sessions together.
const LOCKS: i64 = 4096;

/// How many bytes of records one statement carries, give or take a record.
const STATEMENT_BYTES: usize = 4 << 20;

/// The aggregate makes every lock be held before the first id is taken.
const INSERT_MANY: Sql = sql! {
    postgres: "WITH locked AS (
            SELECT count(pg_advisory_xact_lock('esp_outbox'::regclass::int, lock::int))
            FROM unnest($1::bigint[]) lock
        )
        INSERT INTO esp_outbox (lane, topic, key, headers, value)
        SELECT lane, topic, key, headers, value
        FROM locked, unnest($2::bigint[], $3::text[], $4::bytea[], $5::bytea[], $6::bytea[])
            WITH ORDINALITY AS event (lane, topic, key, headers, value, place)
        ORDER BY place",
    sqlite: "INSERT INTO esp_outbox (lane, topic, key, headers, value)
        SELECT value ->> 0, value ->> 1, unhex(value ->> 2), unhex(value ->> 3), unhex(value ->> 4)
        FROM json_each($2) ORDER BY key",
};

/// A null lock is not taken.
const INSERT_ONE: Sql = sql!(
    "INSERT INTO esp_outbox (lane, topic, key, headers, value) SELECT $2, $3, $4, $5, $6"
        ["FROM pg_advisory_xact_lock('esp_outbox'::regclass::int, $1::bigint::int)" | ""]
);

pub(super) async fn insert<Db: Database>(
    conn: &mut Db::Connection,
    events: &[Sealed],
    lock: bool,
) -> Result<(), Error> {
    let records = events.iter().flat_map(|event| &event.records);
    let rows: Vec<_> = records.map(|record| (lane(record), record)).collect();
    let lock_of = |lane: i64| lock.then_some(lane.rem_euclid(LOCKS));

    if let [(lane, record)] = rows[..] {
        let args = [
            Arg::Int(lock_of(lane)),
            lane.into(),
            record.topic().into(),
            record.key().into(),
            record.headers().as_packed().into(),
            record.value().into(),
        ];
        return INSERT_ONE.run_unhurried::<Db>(conn, &args).await;
    }

    let mut locks: BTreeSet<_> = rows.iter().filter_map(|(lane, _)| lock_of(*lane)).collect();
    let mut rest = &rows[..];
    while !rest.is_empty() {
        let mut bytes = 0;
        let full = rest.iter().position(|(_, record)| {
            bytes += record.size();
            bytes >= STATEMENT_BYTES
        });
        let (chunk, later) = rest.split_at(full.map_or(rest.len(), |last| last + 1));
        // The first statement takes the locks of all.
        let locks = Column::Int(std::mem::take(&mut locks).into_iter().collect());
        INSERT_MANY
            .run_unhurried::<Db>(conn, &[locks.into(), table(chunk)])
            .await?;
        rest = later;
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
