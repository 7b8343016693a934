//! Writing rows so that, within a subject, id order is commit order.
//!
//! A writer locks its subjects before it takes ids, and holds the locks until it ends. SQLite has
//! one writer at a time anyway.
//!
//! Release 0.1.0 takes an advisory lock on one of 4,096 *stripes* that subjects share. We take that in
//! shared mode, which waits for a writer of that release and for no other. The subject's own lock is
//! its row in `esp_subject_locks`, which the function `esp_lock_subjects` takes. That row costs a tenth
//! of a small transaction, so a short one that has its stripe to itself takes an advisory lock on the
//! subject instead.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use esp_core::__private::Sealed;
use esp_core::Error;
use esp_core::transport::Record;
use sha2::{Digest, Sha256};
use sqlx::Pool;

use crate::store::database::{Arg, CallersTransaction, Column, Database, Dialect, Sql, sql};

const STRIPES: i64 = 4096;

/// How many bytes of records one statement carries, give or take a record.
const STATEMENT_BYTES: usize = 4 << 20;

/// Its condition names no column, so PostgreSQL tests it once, before it takes the first id.
const INSERT_MANY: Sql = sql! {
    postgres: "INSERT INTO esp_outbox (lane, topic, key, headers, value)
        SELECT lane, topic, key, headers, value
        FROM unnest($3::bigint[], $4::text[], $5::bytea[], $6::bytea[], $7::bytea[])
            WITH ORDINALITY AS event (lane, topic, key, headers, value, place)
        WHERE (SELECT esp_lock_subjects($1, $2)) ORDER BY place",
    sqlite: "INSERT INTO esp_outbox (lane, topic, key, headers, value)
        SELECT value ->> 0, value ->> 1, unhex(value ->> 2), unhex(value ->> 3), unhex(value ->> 4)
        FROM json_each($3) ORDER BY key",
};

/// The statements for one row have the same arguments. This one has no use for the stripe.
const INSERT_ONE_UNLOCKED: Sql =
    sql!("INSERT INTO esp_outbox (lane, topic, key, headers, value) VALUES ($2, $3, $4, $5, $6)");

/// On PostgreSQL, the statement of the procedure `esp_outbox_insert`, so that it is defined once.
static INSERT_ONE: LazyLock<Sql> = LazyLock::new(|| {
    const MIGRATION: &str = include_str!("../../../migrations/postgres/0008_subject_locks.sql");
    let procedure = MIGRATION
        .split_once("CREATE PROCEDURE esp_outbox_insert")
        .unwrap_or_default()
        .1;
    let body = procedure.split_once("BEGIN").unwrap_or_default().1;
    let postgres = body
        .split_once(';')
        .map_or(CALL_INSERT_ONE.postgres, |(statement, _)| statement.trim());
    Sql {
        postgres,
        marked: CALL_INSERT_ONE.marked,
        ..INSERT_ONE_UNLOCKED
    }
});

/// Planning that statement takes longer than running it.
const CALL_INSERT_ONE: Sql = sql!("CALL esp_outbox_insert($1, $2, $3, $4, $5, $6)");

pub(super) async fn insert<T: CallersTransaction>(
    tx: &mut T,
    events: &[Sealed],
    lock: bool,
) -> Result<(), Error> {
    let records = events.iter().flat_map(|event| &event.records);
    let rows: Vec<_> = records.map(|record| (lane(record), record)).collect();
    let stripe = |lane: i64| lane.rem_euclid(STRIPES);

    if let [(lane, record)] = rows[..] {
        let args = [
            stripe(lane).into(),
            lane.into(),
            record.topic().into(),
            record.key().into(),
            record.headers().as_packed().into(),
            record.value().into(),
        ];
        let statement = match (lock, T::KEEPS_STATEMENTS) {
            (false, _) => &INSERT_ONE_UNLOCKED,
            (true, true) => &INSERT_ONE,
            (true, false) => &CALL_INSERT_ONE,
        };
        return tx.run(statement, &args).await.map(drop);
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
        tx.run(&INSERT_MANY, &args).await?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_procedures_statement_is_found_whole() {
        assert!(INSERT_ONE.postgres.starts_with("INSERT INTO esp_outbox"));
        assert!(
            INSERT_ONE
                .postgres
                .ends_with("esp_lock_subjects(ARRAY[$1], ARRAY[$2]) END")
        );
    }
}
