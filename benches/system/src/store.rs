//! A database that one run has to itself, and the application's own statements.

use std::env;

use anyhow::{Context, Result, ensure};
use esp_bench_codec::order::OrderPlaced;
use esp_core::transport::Record;
use esp_outbox::Outbox;
use futures_util::future::try_join_all;
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, Pool, Postgres, Sqlite};
use uuid::Uuid;

use crate::orders::{Orders, in_bulk};

/// What each side may use at once.
pub(crate) const CONNECTIONS: u32 = 8;

const ORDERS: &str = "CREATE TABLE orders (
    number bigint PRIMARY KEY, customer text NOT NULL, cents bigint NOT NULL, currency text NOT NULL)";

pub(crate) const INSERT_ORDER: &str = "INSERT INTO orders VALUES ($1, $2, $3, $4)";
pub(crate) const INSERT_RECORD: &str =
    "INSERT INTO bare_outbox (topic, key, headers, value) VALUES ($1, $2, $3, $4)";

pub(crate) fn unique_name() -> String {
    format!("bench_{}", Uuid::now_v7().simple())
}

type Done<T = ()> = sqlx::Result<T>;

/// What sqlx's bounds keep from being generic.
pub(crate) trait Engine: esp_outbox::Database {
    /// Creates a place called `$name`, and the outbox that a team would write by hand.
    const CREATE: &str;
    /// Writes out what a fill left in memory, so that a run does not pay for it.
    const SETTLE: &str;
    const REMOVE: &str;
    const WRITERS: u32;

    fn options(name: &str) -> Result<<Self::Connection as sqlx::Connection>::Options>;
    async fn run_all(pool: &Pool<Self>, sql: String) -> Done;
    async fn number(pool: &Pool<Self>, sql: &'static str) -> Done<i64>;
    fn insert_order(
        conn: &mut Self::Connection,
        placed: &OrderPlaced,
    ) -> impl Future<Output = Done> + Send;
    fn insert_record(
        conn: &mut Self::Connection,
        record: &Record,
    ) -> impl Future<Output = Done> + Send;
}

macro_rules! statements {
    () => {
        async fn run_all(pool: &Pool<Self>, sql: String) -> Done {
            sqlx::raw_sql(AssertSqlSafe(sql))
                .execute(pool)
                .await
                .map(drop)
        }

        async fn number(pool: &Pool<Self>, sql: &'static str) -> Done<i64> {
            sqlx::query_scalar(sql).fetch_one(pool).await
        }

        async fn insert_order(conn: &mut Self::Connection, placed: &OrderPlaced) -> Done {
            let insert = sqlx::query(INSERT_ORDER)
                .bind(placed.number)
                .bind(&placed.customer_id)
                .bind(placed.total_cents)
                .bind(&placed.currency);
            insert.execute(conn).await.map(drop)
        }

        async fn insert_record(conn: &mut Self::Connection, record: &Record) -> Done {
            let insert = sqlx::query(INSERT_RECORD)
                .bind(record.topic())
                .bind(record.key())
                .bind(record.headers().as_packed())
                .bind(record.value());
            insert.execute(conn).await.map(drop)
        }
    };
}

impl Engine for Postgres {
    const CREATE: &str = "CREATE SCHEMA $name; CREATE TABLE bare_outbox (
        id bigserial PRIMARY KEY, topic text, key bytea, headers bytea, value bytea)";
    const SETTLE: &str = "CHECKPOINT";
    const REMOVE: &str = "DROP SCHEMA $name CASCADE";
    const WRITERS: u32 = CONNECTIONS;

    fn options(name: &str) -> Result<PgConnectOptions> {
        let url = env::var("DATABASE_URL").context("DATABASE_URL is not set")?;
        Ok(url
            .parse::<PgConnectOptions>()?
            .options([("search_path", name)]))
    }

    statements!();
}

impl Engine for Sqlite {
    const CREATE: &str = "CREATE TABLE bare_outbox (
        id integer PRIMARY KEY, topic text, key blob, headers blob, value blob)";
    const SETTLE: &str = "PRAGMA wal_checkpoint";
    // Its file is in the folder that `scripts/bench` removes.
    const REMOVE: &str = "";
    const WRITERS: u32 = 1;

    fn options(name: &str) -> Result<SqliteConnectOptions> {
        Ok(SqliteConnectOptions::new()
            .filename(env::temp_dir().join(name))
            .journal_mode(SqliteJournalMode::Wal)
            .create_if_missing(true))
    }

    statements!();
}

pub(crate) struct Store<Db: Engine = Postgres> {
    pub(crate) name: String,
    pub(crate) outbox: Outbox<Db>,
}

impl<Db: Engine> Store<Db> {
    pub(crate) async fn create() -> Result<Self> {
        let name = unique_name();
        let pool = connect::<Db>(&name).await?;
        Db::run_all(
            &pool,
            format!("{}; {ORDERS}", Db::CREATE.replace("$name", &name)),
        )
        .await?;
        esp_outbox::migrate(&pool).await?;
        let outbox = Outbox::open(pool).await?;
        Ok(Self { name, outbox })
    }

    /// Opens one that another process made.
    pub(crate) async fn open(name: String) -> Result<Self> {
        let outbox = Outbox::open(connect(&name).await?).await?;
        Ok(Self { name, outbox })
    }

    pub(crate) fn pool(&self) -> &Pool<Db> {
        self.outbox.pool()
    }

    pub(crate) async fn run(&self, sql: &str) -> Result<()> {
        Ok(Db::run_all(self.pool(), sql.replace("$name", &self.name)).await?)
    }

    pub(crate) async fn settle(&self) -> Result<()> {
        self.run(Db::SETTLE).await
    }

    pub(crate) async fn fill_outbox(&self, orders: &Orders, events: u32) -> Result<()> {
        for numbers in in_bulk(events) {
            let drafts = numbers.map(|number| orders.draft(orders.sample(number)));
            let mut tx = self.pool().begin().await?;
            self.outbox.enqueue_all(&mut tx, drafts).await?;
            tx.commit().await?;
        }
        self.settle().await
    }

    /// Fails unless a query that counts gives `events`.
    pub(crate) async fn check_count(&self, count: &'static str, events: u32) -> Result<()> {
        let found = Db::number(self.pool(), count).await?;
        ensure!(
            found == i64::from(events),
            "`{count}` gave {found}, not {events}"
        );
        Ok(())
    }

    /// Fails unless each event has its row. The primary key keeps any from having two.
    pub(crate) async fn check_orders(&self, events: u32) -> Result<()> {
        self.check_count("SELECT count(*) FROM orders", events)
            .await
    }

    pub(crate) async fn remove(self) -> Result<()> {
        self.run(Db::REMOVE).await?;
        self.pool().close().await;
        Ok(())
    }
}

pub(crate) async fn connect<Db: Engine>(name: &str) -> Result<Pool<Db>> {
    let options = PoolOptions::<Db>::new().max_connections(CONNECTIONS);
    // A service that minds its speed does not ping before each use.
    let pool = options
        .test_before_acquire(false)
        .connect_with(Db::options(name)?)
        .await?;
    // So that no run pays for logging in.
    try_join_all((0..CONNECTIONS).map(|_| pool.acquire())).await?;
    Ok(pool)
}
