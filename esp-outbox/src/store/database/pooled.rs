//! Running one statement on a connection of the pool.

use esp_core::Error;
use sqlx::Pool;

use super::{Arg, Database, Dialect, Row, Session, Sql};

/// How PostgreSQL plans a statement on a table that is mostly empty and sometimes huge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Planning {
    /// As it did before. A plan from when the table was empty reads all of it, until the next `ANALYZE`.
    Cached,
    /// For this run, and by index. It costs two more round trips, and needs a statement with a parameter.
    Afresh,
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
