//! Cancelling the statements that we have stopped waiting for.
//!
//! By default PostgreSQL does not notice that a client has gone while it waits for a lock. Under a
//! long `LOCK TABLE` or `VACUUM FULL`, each try of ours would so leave a session behind, until the
//! server had none for anybody. Outside a transaction, a `statement_timeout` would cost a round trip
//! or change the user's connection. So our statements carry a mark, and one that has the mark and is
//! older than our time-out has nobody waiting for it, whichever replica sent it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use esp_core::Error;
use sqlx::{Connection, Pool};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::sleep;

use super::timeout::STATEMENT_TIMEOUT;
use super::{Database, Dialect, Sql, sql, with_timeout};

/// The margin lets a busy sender's own time-out come first.
const AGE: Duration = STATEMENT_TIMEOUT.saturating_add(Duration::from_secs(1));
const INTERVAL: Duration = Duration::from_secs(5);
/// A caller may have had less patience than our time-out. The last look finds its statement too.
const LOOKS: u64 = AGE.as_secs().div_ceil(INTERVAL.as_secs()) + 1;

/// Call it on giving a statement up. One call for each pool does the work, and the others prolong it.
pub(super) async fn cancel_abandoned<Db: Database>(pool: Pool<Db>) {
    if Db::DIALECT == Dialect::Sqlite {
        return;
    }
    // Held to the end, so that no other pool's options can take this address meanwhile.
    let options = pool.connect_options();
    let Some(mut prolonged) = start_or_prolong(Arc::as_ptr(&options).addr()) else {
        return;
    };
    // It keeps its connection, because the waiting sessions may soon leave no room for a new one.
    let (mut conn, mut looks_left) = (None, LOOKS);
    while looks_left > 0 {
        match cancel(&pool, &mut conn).await {
            Ok(0) => {}
            Ok(count) => tracing::warn!(
                count,
                "cancelled statements that had run for {AGE:?}; one of esp's tables may be locked"
            ),
            Err(error) => tracing::warn!("cannot cancel a statement that was given up: {error:#}"),
        }
        if pool.close_event().do_until(sleep(INTERVAL)).await.is_err() {
            break;
        }
        looks_left = prolonged.try_recv().map_or(looks_left - 1, |()| LOOKS);
    }
    drop(prolonged);
    if let Some(conn) = conn {
        with_timeout(conn.close()).await.ok();
    }
}

/// A pool is known by the address of its options. Gives `None` if it is already being watched.
fn start_or_prolong(pool: usize) -> Option<Receiver<()>> {
    static WATCHED: Mutex<BTreeMap<usize, Sender<()>>> = Mutex::new(BTreeMap::new());
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    watched.retain(|_, watcher| !watcher.is_closed());
    if let Some(watcher) = watched.get(&pool) {
        watcher.try_send(()).ok();
        return None;
    }
    let (watcher, prolonged) = mpsc::channel(1);
    watched.insert(pool, watcher);
    Some(prolonged)
}

/// It does not use the pool's connections, which may all be waiting for the same lock.
async fn cancel<Db: Database>(
    pool: &Pool<Db>,
    kept: &mut Option<Db::Connection>,
) -> Result<usize, Error> {
    const CANCEL: Sql = sql!(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
        "WHERE datname = current_database() AND usename = session_user AND state = 'active'"
        "AND starts_with(query, $1) AND query_start < " NOW "-" (DURATION "$2")
    );
    let mut conn = match kept.take() {
        Some(conn) => conn,
        None => with_timeout(Db::Connection::connect_with(&pool.connect_options())).await?,
    };
    // The role that logged in can see and cancel its sessions' statements. One that it took may not.
    let mut tx = with_timeout(conn.begin_with("BEGIN; SET LOCAL ROLE NONE")).await?;
    let args = [sql!(@mark).into(), AGE.into()];
    let cancelled = CANCEL.rows::<Db>(&mut tx, &args).await?.len();
    with_timeout(tx.commit()).await?;
    *kept = Some(conn);
    Ok(cancelled)
}
