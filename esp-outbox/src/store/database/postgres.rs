//! PostgreSQL.

use std::convert::identity as stored_time;

use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use sqlx::postgres::{PgArguments, PgConnectOptions, PgListener, PgPoolOptions, PgRow};
use sqlx::{PgPool, Postgres, Row};

use super::driver::shared_methods;
use super::{Arg, Column, Database, Dialect, Driver};

type Query<'q> = sqlx::query::Query<'q, Postgres, PgArguments>;

impl Database for Postgres {}

impl Driver for Postgres {
    const DIALECT: Dialect = Dialect::Postgres;

    shared_methods!(bind_table);

    fn unused_options() -> PgConnectOptions {
        PgConnectOptions::new_without_pgpass()
    }

    fn listen<'a>(
        pool: &'a PgPool,
        channel: &'a str,
    ) -> BoxFuture<'a, Result<BoxStream<'static, ()>, sqlx::Error>> {
        let options = PgPoolOptions::new()
            .max_connections(1)
            .max_lifetime(None)
            .idle_timeout(None);
        let own = options.connect_lazy_with(PgConnectOptions::clone(&pool.connect_options()));
        Box::pin(async move {
            let mut listener = PgListener::connect_with(&own).await?;
            listener.eager_reconnect(false);
            listener.listen(channel).await?;
            let next = |mut listener: PgListener| async {
                listener.try_recv().await.ok()?.map(|_| ((), listener))
            };
            Ok(stream::unfold(listener, next).boxed())
        })
    }

    fn ints(row: &PgRow, index: usize) -> Result<Option<Vec<i64>>, sqlx::Error> {
        row.try_get(index)
    }

    fn time(row: &PgRow, index: usize) -> Result<Option<DateTime<Utc>>, sqlx::Error> {
        row.try_get(index)
    }

    fn times(row: &PgRow, index: usize) -> Result<Option<Vec<DateTime<Utc>>>, sqlx::Error> {
        row.try_get(index)
    }
}

fn bind_table<'q>(query: Query<'q>, columns: &[Column<'_>]) -> Query<'q> {
    columns.iter().fold(query, |query, column| match column {
        Column::Int(values) => query.bind(values),
        Column::Text(values) => query.bind(values),
        Column::Bytes(values) => query.bind(values),
        Column::Time(values) => query.bind(values),
        Column::NullableInt(values) => query.bind(values),
        Column::NullableText(values) => query.bind(values),
        Column::NullableBytes(values) => query.bind(values),
    })
}
