//! The id below which the outbox has no row, and can get none.
//!
//! While any snapshot is open, as in a `pg_dump`, PostgreSQL keeps the deleted rows, and a listing
//! from the lowest id would pass over all of them. A cursor cannot skip them, for a row may commit
//! after a later id. But whoever has taken an id holds a lock on the table until it ends. So once
//! those that held one after an id was seen have all ended, no row up to that id is still to come.
//! A parked row comes back under its old id, and so keeps the floor down.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use esp_core::Error;
use sqlx::Pool;
use tokio::time::{Instant, sleep};

use crate::store::database::{Database, Dialect, Planning, Sql, fragment, sql};

const INTERVAL: Duration = Duration::from_millis(500);
/// How often it looks below the floor, for rows that somebody put there by setting the ids back.
const AUDIT_INTERVAL: Duration = Duration::from_secs(30);

// Changes when ids may be given out again: at a new start of the database, a `TRUNCATE` or a `RESTART`.
fragment!(
    ID_EPOCH = SERVER_START["# pg_relation_filenode('esp_outbox')::bigint
    # (coalesce(pg_relation_filenode(to_regclass('esp_outbox_id_seq'))::bigint, 0) << 31)"
        | ""]
);

/// An id, which means something only in its epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mark {
    pub(super) id: i64,
    pub(super) epoch: i64,
}

#[derive(Default)]
pub(super) struct Floor(Mutex<Marks>);

#[derive(Default, Clone, Copy)]
pub(super) struct Marks {
    pub(super) floor: Mark,
    pub(super) newest_seen: Mark,
}

/// An id that was seen, and the transactions that were writing to the outbox after that.
struct Candidate {
    seen: Mark,
    writers: Vec<String>,
}

impl Floor {
    fn lock(&self) -> MutexGuard<'_, Marks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn marks(&self) -> Marks {
        *self.lock()
    }

    pub(super) fn note_seen(&self, seen: Mark) {
        let newest = &mut self.lock().newest_seen;
        if newest.epoch != seen.epoch || newest.id < seen.id {
            *newest = seen;
        }
    }

    pub(super) async fn keep_raising<Db: Database>(&self, pool: &Pool<Db>) -> Infallible {
        if Db::DIALECT == Dialect::Sqlite {
            return std::future::pending().await;
        }
        let (mut candidate, mut tried, mut audited) = (None, Mark::default(), Instant::now());
        loop {
            sleep(INTERVAL).await;
            let Marks { floor, newest_seen } = self.marks();
            let is_audit = floor.id > 0 && audited.elapsed() >= AUDIT_INTERVAL;
            let step = if is_audit {
                audited = Instant::now();
                self.audit(pool, floor).await
            } else if candidate.is_some() || newest_seen != tried {
                self.raise(pool, &mut candidate, (newest_seen, &mut tried))
                    .await
            } else {
                Ok(())
            };
            if let Err(error) = step {
                tracing::debug!("the relay lists from the lowest id: {error:#}");
                self.lock().floor = Mark::default();
            }
        }
    }

    async fn audit<Db: Database>(&self, pool: &Pool<Db>, floor: Mark) -> Result<(), Error> {
        let last_gone = Mark {
            id: floor.id - 1,
            ..floor
        };
        self.set_after(pool, last_gone, 0).await?;
        let mut marks = self.lock();
        if (1..floor.id).contains(&marks.floor.id) {
            *marks = Marks::default();
            tracing::error!(
                "the outbox's ids were set back under a running relay, so some events were late"
            );
        }
        Ok(())
    }

    async fn raise<Db: Database>(
        &self,
        pool: &Pool<Db>,
        candidate: &mut Option<Candidate>,
        (seen, tried): (Mark, &mut Mark),
    ) -> Result<(), Error> {
        const WRITERS: Sql = sql!(
            "SELECT virtualtransaction FROM pg_locks"
            "WHERE relation = 'esp_outbox'::regclass AND mode = 'RowExclusiveLock'"
        );
        let writers = WRITERS
            .list(pool, &[], |mut row| row.get::<String>())
            .await?;
        let have_ended = |it: &mut Candidate| !it.writers.iter().any(|it| writers.contains(it));
        if let Some(Candidate { seen, .. }) = candidate.take_if(have_ended) {
            let floor = self.marks().floor;
            let from = if floor.epoch == seen.epoch {
                floor.id
            } else {
                0
            };
            self.set_after(pool, seen, from).await?;
        }
        if candidate.is_none() && std::mem::replace(tried, seen) != seen {
            *candidate = Some(Candidate { seen, writers });
        }
        Ok(())
    }

    /// Sets the floor just after `complete`, or at the lowest row from `from` on if that is lower.
    /// Before version 15, PostgreSQL does not show that it has recovered from a crash, and a standby
    /// does not show the writers.
    async fn set_after<Db: Database>(
        &self,
        pool: &Pool<Db>,
        complete: Mark,
        from: i64,
    ) -> Result<(), Error> {
        const LOWEST: Sql = sql!(
            "SELECT least($1 + 1, (SELECT min(id) FROM esp_outbox WHERE id BETWEEN $2 AND $1), (SELECT min(id) FROM esp_parked))"
            "WHERE $3 =" ID_EPOCH "AND current_setting('server_version_num')::int >= 150000 AND NOT pg_is_in_recovery()"
        );
        let args = [complete.id, from, complete.epoch].map(Into::into);
        let lowest = LOWEST.list_with(Planning::Afresh, pool, &args, |mut row| row.get());
        let id = lowest.await?.pop().unwrap_or_default();
        self.lock().floor = Mark { id, ..complete };
        Ok(())
    }
}
