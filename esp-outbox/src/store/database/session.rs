//! A connection for our own use, on which nothing waits for ever.
//!
//! After a failover a connection can go silent, and a handler's statement can outlast the handler.
//! So we stop waiting, the server gives the transaction up by itself, and a connection that was
//! left in mid-sentence goes back to the pool only if it still answers, and can still write.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use esp_core::Error;
use futures_util::future::join_all;
use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Connection, Pool, Transaction};
use tokio::runtime::Handle;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::abandoned::cancel_abandoned;
use super::timeout::STATEMENT_TIMEOUT;
use super::{Database, Dialect, Sql, fault, sql, with_timeout};

pub(crate) struct Session<Db: Database> {
    /// `None` only once it is being dropped.
    conn: Option<PoolConnection<Db>>,
    pool: Pool<Db>,
    finished: bool,
}

impl<Db: Database> Session<Db> {
    pub(crate) async fn open(pool: &Pool<Db>) -> Result<Self, Error> {
        Ok(Self {
            conn: Some(pool.acquire().await.map_err(fault)?),
            pool: pool.clone(),
            finished: false,
        })
    }

    /// For statements outside a transaction. Call [`finish`](Self::finish) when they have worked.
    pub(crate) fn conn(&mut self) -> Result<&mut Db::Connection, Error> {
        self.conn
            .as_deref_mut()
            .ok_or_else(|| fault(sqlx::Error::PoolClosed))
    }

    pub(crate) fn finish(mut self) {
        self.finished = true;
    }

    /// Begins a transaction that runs only our own statements.
    pub(crate) async fn begin(&mut self) -> Result<Tx<'_, Db>, Error> {
        self.begin_for(STATEMENT_TIMEOUT).await
    }

    /// Begins a transaction that is lent to code which may take up to `deadline` at a time.
    ///
    /// Our statements count on each seeing what was committed before it, whatever the database's
    /// default isolation is. SQLite must take its write lock first, or it could not wait for it.
    pub(crate) async fn begin_for(&mut self, deadline: Duration) -> Result<Tx<'_, Db>, Error> {
        self.begin_with(deadline, "").await
    }

    /// Begins a transaction for [`Planning::Afresh`](super::Planning::Afresh). A plan that cannot avoid a
    /// scan is priced so high that it would be compiled.
    pub(crate) async fn begin_planning_afresh(&mut self) -> Result<Tx<'_, Db>, Error> {
        let settings = "; SET LOCAL plan_cache_mode = force_custom_plan; \
            SET LOCAL enable_seqscan = off; SET LOCAL jit = off";
        self.begin_with(STATEMENT_TIMEOUT, settings).await
    }

    async fn begin_with(
        &mut self,
        deadline: Duration,
        settings: &str,
    ) -> Result<Tx<'_, Db>, Error> {
        let millis = |slack: u128| (deadline.as_millis() + slack).min(i32::MAX as u128);
        let statement = match Db::DIALECT {
            Dialect::Postgres => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL esp.began = on; \
                 SET LOCAL statement_timeout = {}; \
                 SET LOCAL idle_in_transaction_session_timeout = {}{settings}",
                millis(1000),
                millis(5000),
            ),
            Dialect::Sqlite => "BEGIN IMMEDIATE".to_owned(),
        };
        let conn = self
            .conn
            .as_deref_mut()
            .ok_or_else(|| fault(sqlx::Error::PoolClosed))?;
        self.finished = false;
        Ok(Tx {
            inner: with_timeout(conn.begin_with(AssertSqlSafe(statement))).await?,
            finished: &mut self.finished,
        })
    }
}

impl<Db: Database> Drop for Session<Db> {
    fn drop(&mut self) {
        let Some(conn) = self.conn.take().filter(|_| !self.finished) else {
            return;
        };
        match Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn(weed(self.pool.clone(), conn))),
            Err(_) => drop(conn.detach()),
        }
    }
}

/// Closes `suspect` unless it can write. If it leads to a server that was demoted, so may the
/// pool's idle connections, and they would fail everybody's writes for the rest of their lives.
async fn weed<Db: Database>(pool: Pool<Db>, suspect: PoolConnection<Db>) {
    match keep_if_writable(suspect).await {
        Ok(Ok(false)) => {
            let idle: Vec<_> = std::iter::from_fn(|| pool.try_acquire()).collect();
            join_all(idle.into_iter().map(keep_if_writable)).await;
        }
        Ok(_) => {}
        Err(_silent) => cancel_abandoned(pool).await,
    }
}

/// The pool would wait for the answer without a limit, and be a connection short meanwhile.
async fn keep_if_writable<Db: Database>(
    mut conn: PoolConnection<Db>,
) -> Result<Result<bool, Error>, Elapsed> {
    const IS_WRITABLE: Sql =
        sql!("SELECT"["current_setting('transaction_read_only') = 'off'" | "true"]);
    let ask = async {
        conn.ping().await.map_err(fault)?;
        IS_WRITABLE.one::<Db>(&mut conn, &[]).await?.get()
    };
    let answer = timeout(Duration::from_secs(2), ask).await;
    if !matches!(answer, Ok(Ok(true))) {
        drop(conn.detach());
    }
    answer
}

/// A transaction, which is rolled back if it is dropped.
pub(crate) struct Tx<'s, Db: Database> {
    inner: Transaction<'s, Db>,
    finished: &'s mut bool,
}

impl<Db: Database> Tx<'_, Db> {
    pub(crate) async fn commit(self) -> Result<(), Error> {
        with_timeout(self.inner.commit()).await?;
        *self.finished = true;
        Ok(())
    }
}

impl<Db: Database> Deref for Tx<'_, Db> {
    type Target = Db::Connection;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl<Db: Database> DerefMut for Tx<'_, Db> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}
