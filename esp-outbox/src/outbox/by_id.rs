//! Reading and deleting many rows of the outbox. A run of consecutive ids costs one search of the index.

use crate::database::{Arg, Column, Sql, sql};

pub(crate) const READ: Sql = sql!(
    "SELECT o.id, o.lane, o.key, o.headers, o.value FROM"["unnest((SELECT $1::bigint[]), (SELECT $2::bigint[])) run (first, last) JOIN esp_outbox o ON o.id BETWEEN first AND last"
        | "json_each($1) run CROSS JOIN esp_outbox o ON o.id BETWEEN run.value ->> 0 AND run.value ->> 1"]
);

pub(crate) const DELETE: Sql = sql! {
    postgres: "DELETE FROM esp_outbox USING unnest((SELECT $1::bigint[]), (SELECT $2::bigint[])) run (first, last)
        WHERE id BETWEEN first AND last",
    sqlite: "DELETE FROM esp_outbox WHERE id IN (SELECT o.id FROM json_each($1) run
        CROSS JOIN esp_outbox o ON o.id BETWEEN run.value ->> 0 AND run.value ->> 1)",
};

/// The argument of either statement: the first and last of each run. No run spans an id that was
/// not given, for that may be a row whose transaction has yet to commit.
pub(crate) fn runs(mut ids: Vec<i64>) -> Arg<'static> {
    ids.sort_unstable();
    let runs = ids.chunk_by(|id, next| id.checked_add(1) == Some(*next));
    let (firsts, lasts) = runs
        .filter_map(|run| Some((run.first()?, run.last()?)))
        .unzip();
    Arg::Table(vec![Column::Int(firsts), Column::Int(lasts)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_any_gap() {
        let Arg::Table(columns) = runs(vec![9, 2, 1, 3, 5, 8, i64::MAX]) else {
            panic!("not a table");
        };
        let [Column::Int(firsts), Column::Int(lasts)] = &columns[..] else {
            panic!("not two columns of ids");
        };
        assert_eq!(firsts, &[1, 5, 8, i64::MAX]);
        assert_eq!(lasts, &[3, 5, 9, i64::MAX]);
    }
}
