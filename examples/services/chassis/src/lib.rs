//! What a platform team gives every service: settings, logs, metrics and probes.
//!
//! It knows no event, so the services share no contract through it.

mod http;

use std::env::{self, VarError};

use anyhow::{Context, Result, bail};
use esp_core::Deployment;
use esp_kafka::{Kafka, Registry};
use esp_outbox::Outbox;
use sqlx::{PgPool, Postgres};

pub use http::Server;

/// A service's connections.
pub struct Chassis {
    /// The cluster.
    pub kafka: Kafka,
    /// The registry, and this environment's names for topics.
    pub deployment: Deployment,
    /// The service's own database, migrated.
    pub outbox: Outbox<Postgres>,
    /// Its HTTP port, bound and not yet answering.
    pub server: Server,
}

impl Chassis {
    /// Reads the environment, connects, and creates esp's tables and those of `schema`.
    pub async fn start(default_address: &str, schema: &'static str) -> Result<Self> {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .init();

        let kafka = Kafka::from_env()?;
        let deployment = Deployment::new()
            .registry(Registry::from_env()?)
            .topic_prefix(setting("TOPIC_PREFIX")?.unwrap_or_default());
        let database = setting("DATABASE_URL")?.context("DATABASE_URL is not set")?;
        let address = setting("LISTEN_ADDRESS")?;

        // This installs the metrics recorder, which must come before the outbox is opened.
        let server = Server::bind(address.as_deref().unwrap_or(default_address)).await?;
        let pool = PgPool::connect(&database).await;
        let pool = pool.context("cannot connect to DATABASE_URL")?;
        esp_outbox::migrate(&pool).await?;
        create_tables(&pool, schema)
            .await
            .context("cannot create the service's tables")?;
        let outbox = Outbox::open(pool).await?;
        Ok(Self {
            kafka,
            deployment,
            outbox,
            server,
        })
    }
}

fn setting(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8 text"),
        value => Ok(value.ok().filter(|value| !value.is_empty())),
    }
}

/// Stands in for your migration tool.
async fn create_tables(pool: &PgPool, schema: &'static str) -> sqlx::Result<()> {
    let mut tx = pool.begin().await?;
    // Two replicas that start together would otherwise collide, in spite of `IF NOT EXISTS`.
    let take_turn = sqlx::query("SELECT pg_advisory_xact_lock(hashtext($1))");
    take_turn.bind(schema).execute(&mut *tx).await?;
    sqlx::raw_sql(schema).execute(&mut *tx).await?;
    tx.commit().await
}
