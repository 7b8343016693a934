//! What the database server itself provides: its clock, its start and its locks.

use chrono::{DateTime, Utc};
use esp_core::Error;

use super::{Database, Sql, sql};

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

/// Makes the transactions that name the same `scope` take turns, until each ends.
pub(crate) async fn advisory_lock<Db: Database>(
    conn: &mut Db::Connection,
    scope: &str,
) -> Result<(), Error> {
    const LOCK: Sql = sql! {
        postgres: "SELECT pg_advisory_xact_lock(hashtextextended(concat(to_regclass('esp_migrations')::oid, ' ', $1::text), 0))",
        sqlite: "SELECT $1",
    };
    LOCK.run::<Db>(conn, &[scope.into()]).await
}
