//! What the examples share: choosing servers, waiting, and checking.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use esp_testkit::Stack;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, PgPool, SqlitePool};
use tempfile::TempDir;
use uuid::Uuid;

/// Gives an example its `main` and its tests.
///
/// A service has one database, and the example's `flow.rs` is written that way, against
/// `super::Db`. This compiles it once for each database, and runs the one that is configured.
#[macro_export]
macro_rules! main {
    () => {
        #[path = "."]
        mod on_postgres {
            type Db = sqlx::Postgres;
            pub(crate) mod flow;
        }

        #[path = "."]
        mod on_sqlite {
            type Db = sqlx::Sqlite;
            pub(crate) mod flow;
        }

        async fn run(servers: $crate::Servers) -> anyhow::Result<()> {
            match servers.database {
                $crate::Database::Postgres(pool, schema) => {
                    on_postgres::flow::run(&servers.stack, pool.clone()).await?;
                    schema.remove(&pool).await
                }
                $crate::Database::Sqlite(pool, _folder) => {
                    on_sqlite::flow::run(&servers.stack, pool).await
                }
            }
        }

        #[tokio::main]
        async fn main() -> anyhow::Result<()> {
            run($crate::Servers::from_env().await?).await
        }

        #[tokio::test]
        async fn passes_embedded() -> anyhow::Result<()> {
            run($crate::Servers::embedded().await?).await
        }

        #[tokio::test]
        #[ignore = "needs real servers: run scripts/test"]
        async fn passes_twice_on_real_servers() -> anyhow::Result<()> {
            run($crate::Servers::real().await?).await?;
            run($crate::Servers::real().await?).await
        }
    };
}

/// Where an example runs.
#[derive(Debug)]
pub struct Servers {
    /// Kafka and the schema registry.
    pub stack: Stack,
    /// The database, which the example's services share for brevity.
    pub database: Database,
}

/// An open database, which is empty.
#[derive(Debug)]
pub enum Database {
    /// A new schema in the database at `DATABASE_URL`.
    Postgres(PgPool, Schema),
    /// A file in a temporary folder.
    Sqlite(SqlitePool, TempDir),
}

/// A PostgreSQL schema that one run has to itself. A run that fails leaves it to be looked at.
#[derive(Debug)]
pub struct Schema(String);

impl Schema {
    /// Drops it, with its tables.
    pub async fn remove(self, pool: &PgPool) -> Result<()> {
        let statement = format!("DROP SCHEMA {} CASCADE", self.0);
        sqlx::query(AssertSqlSafe(statement)).execute(pool).await?;
        Ok(())
    }
}

impl Servers {
    /// Real servers if the environment names any, and otherwise embedded ones.
    pub async fn from_env() -> Result<Self> {
        let warnings = tracing_subscriber::filter::LevelFilter::WARN;
        tracing_subscriber::fmt()
            .with_max_level(warnings)
            .with_writer(std::io::stderr)
            .init();

        // `DATABASE_URL` alone is not enough: it is often set for some other project's sake.
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        if is_set("ESP_KAFKA_BROKERS") || is_set("ESP_REGISTRY_URL") {
            println!("Running on real Kafka and PostgreSQL.");
            Self::real().await
        } else {
            println!("Running on SQLite, with Kafka and the registry in this process.");
            Self::embedded().await
        }
    }

    /// SQLite, librdkafka's in-process cluster and the testkit's registry.
    pub async fn embedded() -> Result<Self> {
        let folder = TempDir::new()?;
        let options = SqliteConnectOptions::new()
            .filename(folder.path().join("example.db"))
            .journal_mode(SqliteJournalMode::Wal)
            .create_if_missing(true);
        Ok(Self {
            stack: Stack::embedded().await?,
            database: Database::Sqlite(SqlitePool::connect_with(options).await?, folder),
        })
    }

    /// The servers at `ESP_KAFKA_BROKERS`, `ESP_REGISTRY_URL` and `DATABASE_URL`.
    pub async fn real() -> Result<Self> {
        let stack = Stack::real().await?;
        let url = env::var("DATABASE_URL").context("real servers need DATABASE_URL too")?;
        let schema = format!("esp_example_{}", Uuid::now_v7().simple());
        let options: PgConnectOptions = url.parse().context("cannot read DATABASE_URL")?;
        let pool = PgPool::connect_with(options.options([("search_path", &schema)]))
            .await
            .context("cannot connect to DATABASE_URL")?;
        let create = format!("CREATE SCHEMA {schema}");
        sqlx::query(AssertSqlSafe(create)).execute(&pool).await?;
        Ok(Self {
            stack,
            database: Database::Postgres(pool, Schema(schema)),
        })
    }
}

/// A prefix for one run's topics and consumers. Keys are made anew in each run, so no run could
/// verify what an earlier one published.
pub fn unique_prefix() -> String {
    format!("esp-example-{}.", Uuid::now_v7().simple())
}

/// Waits for `probe` to hold, for a minute at most.
pub async fn wait_for(what: &str, mut probe: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let polling = async {
        while !probe().await? {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    };
    let waited = tokio::time::timeout(Duration::from_secs(60), polling).await;
    waited.with_context(|| format!("gave up waiting for {what}"))?
}

/// Prints a claim that holds, and fails on one that does not.
pub fn check(holds: bool, claim: &str) -> Result<()> {
    ensure!(holds, "FAILED: {claim}");
    println!("ok  {claim}");
    Ok(())
}

/// Compiles the manual's code, and runs its tests.
#[cfg(doctest)]
mod manual {
    include!(concat!(env!("OUT_DIR"), "/manual.rs"));
}
