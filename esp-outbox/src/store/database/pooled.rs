//! Running one statement on a connection of the pool.

use esp_core::Error;
use sqlx::Pool;

use super::{Arg, Database, Dialect, Row, Session, Sql};

/// How PostgreSQL plans a statement on a table that is mostly empty and sometimes huge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Planning {
    /// As it did before. A plan from when the table was empty reads all of it, until the next `ANALYZE`.
    Cached,
    /// The same, for a table that is known to have many pages. See [`SqlBySize`].
    CachedLarge,
    /// For this run, and by index. It costs two more round trips, and needs a statement with a parameter.
    Afresh,
}

/// One statement under two texts. A connection keeps a plan for each text, so the second, which is
/// run only on a large table, never has a plan from when the table was empty.
pub(crate) struct SqlBySize(pub(crate) Sql, pub(crate) Sql);

/// Takes [`sql`](super::sql)'s parts.
macro_rules! sql_by_size {
    ($($part:tt)+) => { SqlBySize(sql!($($part)+), sql!($($part)+ "/* large */")) };
}
pub(crate) use sql_by_size;

impl SqlBySize {
    pub(crate) fn pick(&self, plan: Planning) -> &Sql {
        match plan {
            Planning::Cached => &self.0,
            Planning::CachedLarge | Planning::Afresh => &self.1,
        }
    }
}

impl Sql {
    /// Runs outside any transaction, for its effect alone.
    pub(crate) async fn apply<Db: Database>(
        &self,
        pool: &Pool<Db>,
        args: &[Arg<'_>],
    ) -> Result<(), Error> {
        self.list(pool, args, |_| Ok(())).await.map(drop)
    }

    /// Runs outside any transaction, and reads each row with `read`.
    pub(crate) async fn list<Db: Database, T>(
        &self,
        pool: &Pool<Db>,
        args: &[Arg<'_>],
        read: impl FnMut(Row<Db>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.list_with(Planning::Cached, pool, args, read).await
    }

    pub(crate) async fn list_with<Db: Database, T>(
        &self,
        plan: Planning,
        pool: &Pool<Db>,
        args: &[Arg<'_>],
        read: impl FnMut(Row<Db>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut session = Session::open(pool).await?;
        let rows = if (plan, Db::DIALECT) == (Planning::Afresh, Dialect::Postgres) {
            let mut tx = session.begin_planning_afresh().await?;
            let rows = self.rows(&mut *tx, args).await?;
            tx.commit().await.map(|()| rows)?
        } else {
            self.rows(session.conn()?, args).await?
        };
        session.finish();
        rows.into_iter().map(read).collect()
    }
}
