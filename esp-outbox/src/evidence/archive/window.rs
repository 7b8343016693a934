//! Walking the entries in order of id, a bounded number of rows and bytes at a time.

use std::ops::RangeInclusive;

use esp_core::Error;
use sqlx::Pool;

use super::anchor::Anchor;
use crate::store::database::{Database, Sql, sql};

pub(super) const ROWS: usize = 500;
const BYTES: i64 = 4 << 20;

/// How many entries of these sizes to read at once: at least one, however large it is.
pub(super) fn fitting(sizes: impl Iterator<Item = i64>) -> usize {
    let before_each = sizes.scan(0, |sum, size| Some(std::mem::replace(sum, *sum + size)));
    let fitting = before_each.take_while(|before| *before < BYTES);
    fitting.take(ROWS).count()
}

/// The entries that were there when it started.
pub(super) struct Windows {
    rest: RangeInclusive<i64>,
    ended: bool,
    last: Option<Anchor>,
}

impl Windows {
    pub(super) async fn start<Db: Database>(pool: &Pool<Db>) -> Result<Self, Error> {
        let last = Anchor::last(pool).await?;
        Ok(Self {
            rest: i64::MIN..=last.as_ref().map_or(0, |last| last.id),
            ended: last.is_none(),
            last,
        })
    }

    /// Fails if the ids that it gave may since have come to mean other entries.
    pub(super) async fn check<Db: Database>(&self, pool: &Pool<Db>) -> Result<(), Error> {
        match &self.last {
            Some(last) => last.check(pool).await,
            None => Ok(()),
        }
    }

    /// The next ids, or only those among them from `source`, which may be none.
    pub(super) async fn next<Db: Database>(
        &mut self,
        pool: &Pool<Db>,
        source: Option<&str>,
    ) -> Result<Option<Vec<i64>>, Error> {
        const NEXT: Sql = sql!(
            "SELECT a.id, a.source, CAST(coalesce((SELECT length(headers) + length(value)"
            "FROM esp_archive_bodies WHERE entry = a.id), 0) AS bigint)"
            "FROM esp_archive a WHERE a.id BETWEEN $1 AND $2 ORDER BY a.id LIMIT $3"
        );
        if self.ended {
            return Ok(None);
        }
        let (first, end) = (*self.rest.start(), *self.rest.end());
        let args = [first.into(), end.into(), ROWS.into()];
        let mut entries = NEXT
            .list(pool, &args, |mut row| {
                let (id, from) = (row.get::<i64>()?, row.get::<String>()?);
                let is_wanted = source.is_none_or(|source| source == from);
                Ok((id, Some(row.get::<i64>()?).filter(|_| is_wanted)))
            })
            .await?;
        entries.truncate(fitting(entries.iter().map(|(_, size)| size.unwrap_or(0))));
        match entries.last() {
            Some(&(last, _)) if last < end => self.rest = last + 1..=end,
            _ => self.ended = true,
        }
        let wanted = entries.into_iter().filter(|(_, size)| size.is_some());
        Ok(Some(wanted.map(|(id, _)| id).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_bounded_in_rows_and_bytes_and_never_stalls() {
        assert_eq!(fitting(std::iter::repeat(1)), ROWS);
        assert_eq!(fitting(std::iter::repeat(BYTES / 4)), 4);
        assert_eq!(fitting(std::iter::repeat(BYTES * 4)), 1);
    }
}
