//! What the database server itself provides: its clock, its start and its locks.

use chrono::{DateTime, Utc};
use esp_core::Error;

use super::{Column, Database, Sql, fragment, sql};

/// The database's running clock, which all replicas share.
pub(crate) async fn now<Db: Database>(conn: &mut Db::Connection) -> Result<DateTime<Utc>, Error> {
    const CLOCK: Sql = sql!("SELECT" NOW);
    CLOCK.one::<Db>(conn, &[]).await?.get()
}

/// A number that changes whenever the database may have gone back in time, and seldom otherwise.
/// A pool reconnects without a word, so this is how a running process learns to check its place.
///
/// On PostgreSQL it follows the server's start, which a promotion or a restore changes; the file
/// of one of our tables, which `pg_restore` changes; and from version 15 the reset of the
/// statistics, which a crash recovery changes. SQLite's backup API raises the schema's version.
pub(crate) async fn server_start<Db: Database>(conn: &mut Db::Connection) -> Result<i64, Error> {
    const READ: Sql = sql!("SELECT" SERVER_START);
    READ.one::<Db>(conn, &[]).await?.get()
}

fragment!(
    ADVISORY_LOCK = "pg_advisory_xact_lock(hashtextextended(concat((SELECT to_regclass('esp_migrations')::oid), ' ', scope), 0))"
);

/// Makes the transactions that name the same `scope` take turns, until each ends. SQLite's do anyway.
pub(crate) async fn advisory_lock<Db: Database>(
    conn: &mut Db::Connection,
    scope: &str,
) -> Result<(), Error> {
    const LOCK: Sql = sql!("SELECT" ADVISORY_LOCK "FROM (SELECT $1::text) given (scope)");
    LOCK.run_on_postgres::<Db>(conn, &[scope.into()]).await
}

/// Takes [those locks](advisory_lock) in the order given, and has the transaction's later statements
/// planned by index. A table may have been nearly empty when it was last analysed, and a cached plan
/// that scans it would stay in use while it grows. A plan that cannot avoid a scan is then priced so
/// high that it would be compiled.
pub(crate) async fn lock_for_index_scans<Db: Database>(
    conn: &mut Db::Connection,
    scopes: Vec<&str>,
) -> Result<(), Error> {
    const LOCK: Sql = sql!(
        "SELECT count(" ADVISORY_LOCK "), set_config('enable_seqscan', 'off', true),"
        "set_config('jit', 'off', true) FROM unnest((SELECT $1::text[])) scope"
    );
    LOCK.run_on_postgres::<Db>(conn, &[Column::Text(scopes).into()])
        .await
}
