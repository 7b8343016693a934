//! The seam between logic, which is written once, and the two databases.
//!
//! A statement is a [`Sql`] constant beside the logic that uses it. Users' text only ever reaches
//! the database as a bound [`Arg`].

mod driver;
mod fault;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod savepoint;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use chrono::{DateTime, Utc};
use esp_core::Error;
use sqlx::{Pool, Transaction};

pub(crate) use driver::Driver;
pub(crate) use fault::{classify, fault};
pub(crate) use sql::{Arg, Column, Dialect, Row, Sql, sql};

/// A database that can hold the outbox and the inbox: `sqlx::Postgres` with the feature
/// `postgres`, or `sqlx::Sqlite` with the feature `sqlite`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "esp-outbox cannot use `{Self}`",
    note = "turn on its `postgres` or its `sqlite` feature"
)]
pub trait Database: Driver {}

/// Begins a transaction that will write.
///
/// Our statements count on each seeing what was committed before it, whatever the database's
/// default isolation is. SQLite must take its write lock first, or it could not wait for it.
pub(crate) async fn begin<Db: Database>(
    pool: &Pool<Db>,
) -> Result<Transaction<'static, Db>, Error> {
    let statement = match Db::DIALECT {
        Dialect::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED",
        Dialect::Sqlite => "BEGIN IMMEDIATE",
    };
    pool.begin_with(statement).await.map_err(fault)
}

/// The database's running clock, which all replicas share.
pub(crate) async fn now<Db: Database>(conn: &mut Db::Connection) -> Result<DateTime<Utc>, Error> {
    const CLOCK: Sql = sql!("SELECT" NOW);
    CLOCK.one::<Db>(conn, &[]).await?.get()
}

/// Makes the transactions that name the same `scope` take turns, until each ends.
pub(crate) async fn take_turn<Db: Database>(
    conn: &mut Db::Connection,
    scope: &str,
) -> Result<(), Error> {
    const LOCK: Sql = sql! {
        postgres: "SELECT pg_advisory_xact_lock(hashtextextended(concat('esp ', current_schema, ' ', $1::text), 0))",
        sqlite: "SELECT $1",
    };
    LOCK.run::<Db>(conn, &[scope.into()]).await
}
