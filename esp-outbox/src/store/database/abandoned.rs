//! Cancelling the statements that we have stopped waiting for.
//!
//! PostgreSQL does not notice that a client has gone while its statement waits for a lock. Under a
//! long `LOCK TABLE` or `VACUUM FULL`, each try of ours would so leave a session behind, until the
//! server had none for anybody. Outside a transaction, a `statement_timeout` would cost a round trip
//! or change the user's connection. So our statements carry a mark, and one that has the mark and is
//! older than our time-out has nobody waiting for it, whichever replica sent it.

use esp_core::Error;
use sqlx::{Connection, Pool};

use super::timeout::STATEMENT_TIMEOUT;
use super::{Database, Dialect, Sql, sql, with_timeout};

pub(super) async fn cancel_abandoned<Db: Database>(pool: &Pool<Db>) {
    if Db::DIALECT == Dialect::Sqlite {
        return;
    }
    match cancel(pool).await {
        Ok(0) => {}
        Ok(count) => tracing::warn!(
            count,
            "cancelled statements that had run for {STATEMENT_TIMEOUT:?}; one of esp's tables may be locked"
        ),
        Err(error) => tracing::warn!("cannot cancel a statement that was given up: {error:#}"),
    }
}

/// It does not use the pool's connections, which may all be waiting for the same lock.
async fn cancel<Db: Database>(pool: &Pool<Db>) -> Result<usize, Error> {
    const CANCEL: Sql = sql!(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
        "WHERE datname = current_database() AND usename = session_user AND state = 'active'"
        "AND starts_with(query, $1) AND query_start < " NOW "-" (DURATION "$2")
    );
    let mut conn = with_timeout(Db::Connection::connect_with(&pool.connect_options())).await?;
    // Only the role that logged in may see and cancel its sessions' statements.
    let mut tx = with_timeout(conn.begin_with("BEGIN; SET LOCAL ROLE NONE")).await?;
    let args = [sql!(@mark).into(), STATEMENT_TIMEOUT.into()];
    let cancelled = CANCEL.rows::<Db>(&mut tx, &args).await?.len();
    with_timeout(tx.commit()).await?;
    with_timeout(conn.close()).await.map(|()| cancelled)
}
