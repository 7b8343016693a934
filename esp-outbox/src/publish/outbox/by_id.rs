//! Reading and deleting many rows of the outbox. A run of consecutive ids costs one search of the index.

use chrono::{DateTime, Utc};
use esp_core::Error;

use crate::store::database::{
    Arg, Column, Database, Dialect, Row, Sql, SqlBySize, sql, sql_by_size,
};

/// Tells a row from every other. An id alone does not: a database that has gone back in time
/// gives it out again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RowKey {
    pub(crate) id: i64,
    pub(crate) enqueued_at: DateTime<Utc>,
}

impl RowKey {
    /// Reads `id, enqueued_at`.
    pub(crate) fn read<Db: Database>(row: &mut Row<Db>) -> Result<Self, Error> {
        let (id, enqueued_at) = (row.get()?, row.get()?);
        Ok(Self { id, enqueued_at })
    }
}

/// Takes [`runs`]. Compare each row's key with the one that was wanted.
pub(crate) const READ: SqlBySize = sql_by_size!(
    "SELECT o.id, o.enqueued_at, o.key, o.headers, o.value FROM"["unnest((SELECT $1::bigint[]), (SELECT $2::bigint[])) run (first, last) JOIN esp_outbox o ON o.id BETWEEN first AND last"
        | "json_each($1) run CROSS JOIN esp_outbox o ON o.id BETWEEN run.value ->> 0 AND run.value ->> 1"]
);

/// Takes [`deletion`]. On PostgreSQL, `place` is where a run's times begin in `$4`.
pub(crate) const DELETE: SqlBySize = sql_by_size!([
    "DELETE FROM esp_outbox
        USING unnest((SELECT $1::bigint[]), (SELECT $2::bigint[]), (SELECT $3::bigint[])) run (first, last, place)
        WHERE id BETWEEN first AND last AND enqueued_at = (SELECT $4::timestamptz[])[place + id - first]"
    | "DELETE FROM esp_outbox WHERE id IN (SELECT o.id FROM json_each($1) done
        CROSS JOIN esp_outbox o ON o.id = done.value ->> 0 AND o.enqueued_at = done.value ->> 1)"
]);

/// The first and last id of each run, of keys that are in id order.
pub(crate) fn runs(keys: &[RowKey]) -> Arg<'static> {
    let (firsts, lasts, _) = bounds(keys);
    Arg::Table(vec![Column::Int(firsts), Column::Int(lasts)])
}

/// No run spans an id that was not given, for that may be a row whose transaction has yet to commit.
fn bounds(keys: &[RowKey]) -> (Vec<i64>, Vec<i64>, Vec<i64>) {
    let mut next_place = 1;
    let runs = keys.chunk_by(|key, next| key.id.checked_add(1) == Some(next.id));
    runs.filter_map(|run| {
        let place = next_place;
        next_place += run.len() as i64;
        Some((run.first()?.id, run.last()?.id, place))
    })
    .collect()
}

pub(crate) fn deletion<Db: Database>(mut keys: Vec<RowKey>) -> Arg<'static> {
    if Db::DIALECT == Dialect::Sqlite {
        return Arg::Table(columns(&keys).into());
    }
    keys.sort_unstable_by_key(|key| key.id);
    let (firsts, lasts, places) = bounds(&keys);
    let runs = [firsts, lasts, places].map(Column::Int);
    Arg::Table(runs.into_iter().chain([times(&keys)]).collect())
}

/// The ids, and the times.
pub(crate) fn columns(keys: &[RowKey]) -> [Column<'static>; 2] {
    [
        Column::Int(keys.iter().map(|key| key.id).collect()),
        times(keys),
    ]
}

fn times(keys: &[RowKey]) -> Column<'static> {
    Column::Time(keys.iter().map(|key| Some(key.enqueued_at)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_any_gap() {
        let enqueued_at = DateTime::UNIX_EPOCH;
        let keys = [1, 2, 3, 5, 8, 9, i64::MAX].map(|id| RowKey { id, enqueued_at });
        let (firsts, lasts, places) = bounds(&keys);
        assert_eq!(firsts, [1, 5, 8, i64::MAX]);
        assert_eq!(lasts, [3, 5, 9, i64::MAX]);
        assert_eq!(places, [1, 4, 5, 7]);
    }
}
