//! Reaching a service's database, of either kind.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, ValueEnum};
use esp_core::__private::setup::given;
use esp_outbox::Database;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, Pool, Postgres, Sqlite};

use crate::output::{Output, Verdict, progress};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(super) struct DatabaseFlags {
    /// The service's database: postgres://… or sqlite:FILE
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, global = true)]
    #[arg(value_name = "URL", help_heading = "Connections")]
    database: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Kind {
    Postgres,
    Sqlite,
}

impl DatabaseFlags {
    /// The URL holds a password, so no error quotes it.
    pub(super) fn url(&self) -> Result<Option<(Kind, &str)>> {
        let Some(url) = given(self.database.as_deref()) else {
            return Ok(None);
        };
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => Ok(Some((Kind::Postgres, url))),
            Some("sqlite") => Ok(Some((Kind::Sqlite, url))),
            _ => bail!("the database's URL must start with postgres:// or sqlite:"),
        }
    }
}

/// A command that is written once for both kinds.
pub(super) trait OnDatabase: Sized {
    /// Whether an SQLite file that is not there is made. Otherwise a typo would leave one behind.
    const CREATES: bool = false;

    fn flags(&self) -> &DatabaseFlags;

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict>;

    async fn connect(self, output: Output) -> Result<Verdict> {
        let url = self.flags().url()?;
        let (kind, url) = url.context("no database: give --database, or set DATABASE_URL")?;
        let malformed = |cause: sqlx::Error| anyhow!("the database's URL is malformed: {cause}");
        match kind {
            Kind::Postgres => {
                let options = url.parse().map_err(malformed)?;
                run_on::<Postgres>(self, options, output).await
            }
            Kind::Sqlite => {
                let options: SqliteConnectOptions = url.parse().map_err(malformed)?;
                run_on::<Sqlite>(self, options.create_if_missing(Self::CREATES), output).await
            }
        }
    }
}

async fn run_on<Db: Database>(
    command: impl OnDatabase,
    options: <Db::Connection as Connection>::Options,
    output: Output,
) -> Result<Verdict> {
    // A pool would try again until its time-out, and then not say why.
    let waiting = progress("Connecting to the database", None);
    let first = tokio::time::timeout(PATIENCE, Db::Connection::connect_with(&options)).await;
    drop(waiting);
    let first = first.map_err(|_| anyhow!("the database did not answer in {PATIENCE:?}"))?;
    let first = first.map_err(|cause| anyhow!("cannot connect to the database: {cause}"))?;
    first.close().await?;

    let pool = Pool::<Db>::connect_lazy_with(options);
    let ended = command.run(pool.clone(), output).await;
    // SQLite folds its log into the file when the last connection closes.
    let _ = tokio::time::timeout(Duration::from_secs(2), pool.close()).await;
    ended
}
