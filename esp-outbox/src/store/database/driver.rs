//! What each database must supply. Nobody outside can name this trait, which seals `Database`.

use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use sqlx::Pool;

use super::Arg;

/// A database that can hold the outbox and the inbox: `sqlx::Postgres` with the feature
/// `postgres`, or `sqlx::Sqlite` with the feature `sqlite`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "esp-outbox cannot use `{Self}`",
    note = "turn on its `postgres` or its `sqlite` feature"
)]
pub trait Database: Driver {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

type Cell<T> = Result<Option<T>, sqlx::Error>;

pub trait Driver: sqlx::Database {
    const DIALECT: Dialect;

    /// For a pool that never connects.
    fn unused_options() -> <Self::Connection as sqlx::Connection>::Options;

    fn fetch<'a>(
        conn: &'a mut Self::Connection,
        sql: &'static str,
        args: &'a [Arg<'a>],
    ) -> BoxFuture<'a, Result<Vec<Self::Row>, sqlx::Error>>;

    /// Runs several statements that have no arguments.
    fn script<'a>(
        conn: &'a mut Self::Connection,
        sql: &'static str,
    ) -> BoxFuture<'a, Result<(), sqlx::Error>>;

    /// An item for each notification on `channel`, until its connection is lost. That connection is
    /// not one of the pool's.
    fn listen<'a>(
        _pool: &'a Pool<Self>,
        _channel: &'a str,
    ) -> BoxFuture<'a, Result<BoxStream<'static, ()>, sqlx::Error>> {
        Box::pin(async { Ok(stream::empty().boxed()) })
    }

    fn int(row: &Self::Row, index: usize) -> Cell<i64>;
    fn bool(row: &Self::Row, index: usize) -> Cell<bool>;
    fn text(row: &Self::Row, index: usize) -> Cell<String>;
    fn bytes(row: &Self::Row, index: usize) -> Cell<Vec<u8>>;
    /// Reads what `array_agg` or `group_concat` made of integers.
    fn ints(row: &Self::Row, index: usize) -> Cell<Vec<i64>>;
    fn time(row: &Self::Row, index: usize) -> Cell<DateTime<Utc>>;
    /// Reads what they made of times.
    fn times(row: &Self::Row, index: usize) -> Cell<Vec<DateTime<Utc>>>;
}

/// The methods whose text is the same for every database, though sqlx's bounds keep them from
/// being generic. `bind` is the database's own function for times and tables.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
macro_rules! shared_methods {
    ($bind:ident) => {
        fn fetch<'a>(
            conn: &'a mut Self::Connection,
            sql: &'static str,
            args: &'a [Arg<'a>],
        ) -> futures_util::future::BoxFuture<'a, Result<Vec<Self::Row>, sqlx::Error>> {
            let query = args.iter().fold(sqlx::query(sql), |query, arg| match arg {
                Arg::Int(value) => query.bind(value),
                Arg::Bool(value) => query.bind(value),
                Arg::Text(value) => query.bind(value),
                Arg::Bytes(value) => query.bind(value),
                Arg::Time(time) => query.bind(time.map(stored_time)),
                Arg::Table(columns) => $bind(query, columns),
            });
            // With no statement cache, sqlx prepares an unnamed statement and runs it in a second
            // exchange. Only a transaction keeps a pooler from giving that to another session,
            // where it would run someone else's statement. With a cache, this is true just once.
            let may_be_split = matches!(Self::DIALECT, Dialect::Postgres)
                && sqlx::Connection::cached_statements_size(conn) == 0
                && !sqlx::Connection::is_in_transaction(conn);
            if !may_be_split {
                return Box::pin(query.fetch_all(conn));
            }
            Box::pin(async move {
                let mut tx = sqlx::Connection::begin(conn).await?;
                let rows = query.fetch_all(&mut *tx).await?;
                tx.commit().await.map(|()| rows)
            })
        }

        fn script<'a>(
            conn: &'a mut Self::Connection,
            sql: &'static str,
        ) -> futures_util::future::BoxFuture<'a, Result<(), sqlx::Error>> {
            let done = sqlx::Executor::execute(conn, sqlx::raw_sql(sql));
            Box::pin(async move { done.await.map(drop) })
        }

        fn int(row: &Self::Row, index: usize) -> Result<Option<i64>, sqlx::Error> {
            row.try_get(index)
        }

        fn bool(row: &Self::Row, index: usize) -> Result<Option<bool>, sqlx::Error> {
            row.try_get(index)
        }

        fn text(row: &Self::Row, index: usize) -> Result<Option<String>, sqlx::Error> {
            row.try_get(index)
        }

        fn bytes(row: &Self::Row, index: usize) -> Result<Option<Vec<u8>>, sqlx::Error> {
            row.try_get(index)
        }
    };
}
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(super) use shared_methods;
