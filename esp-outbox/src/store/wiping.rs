//! Keeping SQLite from leaving copies of an erased row in its files. PostgreSQL has no such setting.

use esp_core::Error;

use super::database::{Database, Dialect, Sql, sql};

/// Call it before the rows are changed.
pub(crate) async fn overwrite_deleted<Db: Database>(
    conn: &mut Db::Connection,
) -> Result<(), Error> {
    on_sqlite::<Db>(conn, &sql!("PRAGMA secure_delete = ON")).await
}

/// Call it after the commit.
pub(crate) async fn empty_the_wal<Db: Database>(conn: &mut Db::Connection) -> Result<(), Error> {
    on_sqlite::<Db>(conn, &sql!("PRAGMA wal_checkpoint(TRUNCATE)")).await
}

async fn on_sqlite<Db: Database>(conn: &mut Db::Connection, pragma: &Sql) -> Result<(), Error> {
    match Db::DIALECT {
        Dialect::Postgres => Ok(()),
        Dialect::Sqlite => pragma.run::<Db>(conn, &[]).await,
    }
}
