//! Cancelling the statements that we have stopped waiting for.
//!
//! By default PostgreSQL does not notice that a client has gone while it waits for a lock. Under a
//! long `LOCK TABLE` or `VACUUM FULL`, each try of ours would so leave a session behind, until the
//! server had none for anybody. Outside a transaction, a `statement_timeout` would cost a round trip
//! or change the user's connection. So our statements carry a mark, and one that has the mark and is
//! older than our time-out has nobody waiting for it, whichever replica sent it.

use std::time::Duration;

use esp_core::Error;
use sqlx::{Connection, Pool};
use tokio::time::sleep;

use super::timeout::STATEMENT_TIMEOUT;
use super::{Database, Dialect, Sql, sql, with_timeout};

/// Call it on giving a statement up.
pub(super) async fn cancel_abandoned<Db: Database>(pool: Pool<Db>) {
    if Db::DIALECT == Dialect::Sqlite {
        return;
    }
    let options = pool.connect_options();
    drop(pool);
    // The second look finds a statement whose caller had less patience than our time-out.
    for wait in [Duration::ZERO, STATEMENT_TIMEOUT] {
        sleep(wait).await;
        match cancel::<Db>(&options).await {
            Ok(0) => {}
            Ok(count) => tracing::warn!(
                count,
                "cancelled statements that had run for {STATEMENT_TIMEOUT:?}; one of esp's tables may be locked"
            ),
            Err(error) => {
                return tracing::warn!("cannot cancel a statement that was given up: {error:#}");
            }
        }
    }
}

/// It does not use the pool's connections, which may all be waiting for the same lock.
async fn cancel<Db: Database>(
    options: &<Db::Connection as Connection>::Options,
) -> Result<usize, Error> {
    const CANCEL: Sql = sql!(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
        "WHERE datname = current_database() AND usename = session_user AND state = 'active'"
        "AND starts_with(query, $1) AND query_start < " NOW "-" (DURATION "$2")
    );
    let mut conn = with_timeout(Db::Connection::connect_with(options)).await?;
    // The role that logged in can see and cancel its sessions' statements. One that it took may not.
    let mut tx = with_timeout(conn.begin_with("BEGIN; SET LOCAL ROLE NONE")).await?;
    let args = [sql!(@mark).into(), STATEMENT_TIMEOUT.into()];
    let cancelled = CANCEL.rows::<Db>(&mut tx, &args).await?.len();
    with_timeout(tx.commit()).await?;
    with_timeout(conn.close()).await.map(|()| cancelled)
}
