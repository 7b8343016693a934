//! The connection on which a busy relay lists and reads.
//!
//! The relay shares its pool with the writers. When they queue for it, each event would wait in
//! that queue twice, so the relay keeps one connection for as long as events flow.

use std::sync::Arc;
use std::time::Duration;

use esp_core::Error;
use sqlx::Pool;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::store::database::{Arg, Database, Dialect, Planning, Row, Session, Sql};

/// A smaller pool has no connection to spare.
const SMALLEST_POOL: u32 = 4;
/// Only in the pool is a connection closed when it is old, or leads to a demoted server.
const LONGEST_KEPT: Duration = Duration::from_secs(5);

pub(super) struct Reader<Db: Database> {
    pub(super) pool: Pool<Db>,
    /// With the time at which it was taken.
    kept: Mutex<Option<(Session<Db>, Instant)>>,
}

impl<Db: Database> Reader<Db> {
    pub(super) fn new(pool: &Pool<Db>) -> Arc<Self> {
        let (pool, kept) = (pool.clone(), Mutex::default());
        Arc::new(Self { pool, kept })
    }

    /// As [`Sql::list_with`]. A backlog's statements are planned afresh, and run side by side.
    pub(super) async fn list<T>(
        &self,
        sql: &Sql,
        plan: Planning,
        args: &[Arg<'_>],
        read: impl FnMut(Row<Db>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        if plan == Planning::Afresh
            || Db::DIALECT == Dialect::Sqlite
            || self.pool.options().get_max_connections() < SMALLEST_POOL
        {
            self.give_back();
            return sql.list_with(plan, &self.pool, args, read).await;
        }
        let mut kept = self.kept.lock().await;
        let (mut session, taken) = match kept.take() {
            Some(kept) => kept,
            None => (Session::open(&self.pool).await?, Instant::now()),
        };
        let rows = sql.rows(session.conn()?, args).await?;
        match taken.elapsed() < LONGEST_KEPT {
            true => *kept = Some((session, taken)),
            false => session.finish(),
        }
        drop(kept);
        rows.into_iter().map(read).collect()
    }

    /// Returns the connection to the pool, unless it is in use.
    pub(super) fn give_back(&self) {
        if let Some((session, _)) = self.kept.try_lock().ok().and_then(|mut kept| kept.take()) {
            session.finish();
        }
    }
}
