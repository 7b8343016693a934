//! Counting the rows that statements read, which shows a bad plan without a clock.

use std::time::Duration;

use esp_outbox::Outbox;
use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, PgPool};

use crate::postgres::store::world::World;

pub async fn run(world: &World, statements: &str) {
    let statements = sqlx::raw_sql(AssertSqlSafe(statements.to_owned()));
    statements.execute(&world.pool).await.unwrap();
}

/// An outbox on one connection, which keeps its plans and whose counts can be flushed.
pub async fn on_one_connection(world: &World) -> Outbox<sqlx::Postgres> {
    let options = PgPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(Duration::from_secs(90));
    let pool = options.connect_with((*world.pool.connect_options()).clone());
    Outbox::open(pool.await.unwrap()).await.unwrap()
}

/// The rows and index entries of `table` that were read so far, with all of `pool`'s counted.
pub async fn rows_read(pool: &PgPool, table: &str) -> i64 {
    const READ: &str = "SELECT (pg_stat_get_tuples_returned($1::regclass) + (SELECT
        sum(pg_stat_get_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid = $1::regclass))::bigint";
    statistic(pool, READ, table).await
}

/// The same for its pages, which also counts those that hold only deleted rows.
pub async fn pages_read(pool: &PgPool, table: &str) -> i64 {
    statistic(
        pool,
        "SELECT pg_stat_get_blocks_fetched($1::regclass)",
        table,
    )
    .await
}

async fn statistic(pool: &PgPool, sql: &'static str, table: &str) -> i64 {
    let mut conn = pool.acquire().await.unwrap();
    let flush = sqlx::query("SELECT pg_stat_force_next_flush()");
    flush.execute(&mut *conn).await.unwrap();
    let read = sqlx::query_scalar(sql).bind(table);
    read.fetch_one(&mut *conn).await.unwrap()
}
