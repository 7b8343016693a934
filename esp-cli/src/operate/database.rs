//! Reaching a service's database, of either kind.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, ValueEnum};
use esp_core::__private::setup::given;
use esp_outbox::Database;
use sqlx::pool::PoolOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, Executor, Pool, Postgres, Sqlite};

use crate::output::{Output, Verdict, progress};

const DATABASE: &str = "the database";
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
    pub(super) fn url(&self) -> Result<Option<(Kind, &str)>> {
        Kind::of(self.database.as_deref(), DATABASE)
    }
}

impl Kind {
    /// The URL holds a password, so no error quotes it.
    pub(super) fn of<'a>(url: Option<&'a str>, what: &str) -> Result<Option<(Self, &'a str)>> {
        let Some(url) = given(url) else {
            return Ok(None);
        };
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => Ok(Some((Self::Postgres, url))),
            Some("sqlite") => Ok(Some((Self::Sqlite, url))),
            _ => bail!("{what}'s URL must start with postgres:// or sqlite:"),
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
        let url = &url.to_owned();
        match kind {
            Kind::Postgres => run_on(self, postgres(url, DATABASE).await?, output).await,
            Kind::Sqlite => run_on(self, sqlite(url, DATABASE, Self::CREATES).await?, output).await,
        }
    }
}

async fn run_on<Db: Database>(
    command: impl OnDatabase,
    pool: Pool<Db>,
    output: Output,
) -> Result<Verdict> {
    let ended = command.run(pool.clone(), output).await;
    // SQLite folds its log into the file when the last connection closes.
    let _ = tokio::time::timeout(Duration::from_secs(2), pool.close()).await;
    ended
}

pub(super) async fn postgres(url: &str, what: &str) -> Result<Pool<Postgres>> {
    // Or a command that gave up behind a lock, or was interrupted, would leave its session waiting.
    const END_WITH_US: &str = "SET client_connection_check_interval = '1s'";
    let settings = PoolOptions::<Postgres>::new().after_connect(|conn, _| {
        Box::pin(async {
            match conn.execute(END_WITH_US).await {
                // PostgreSQL has it from version 14, and not on Windows.
                Ok(_) | Err(sqlx::Error::Database(_)) => Ok(()),
                Err(error) => Err(error),
            }
        })
    });
    pool(settings, parse(url, what)?, what).await
}

pub(super) async fn sqlite(url: &str, what: &str, creates: bool) -> Result<Pool<Sqlite>> {
    let options = parse::<SqliteConnectOptions>(url, what)?.create_if_missing(creates);
    let what = format!("{what} {}", options.get_filename().display());
    pool(PoolOptions::new(), options, &what).await
}

fn parse<T: FromStr<Err = sqlx::Error>>(url: &str, what: &str) -> Result<T> {
    url.parse()
        .map_err(|cause| anyhow!("{what}'s URL is malformed: {cause}"))
}

async fn pool<Db: Database>(
    settings: PoolOptions<Db>,
    options: <Db::Connection as Connection>::Options,
    what: &str,
) -> Result<Pool<Db>> {
    // A pool would try again until its time-out, and then not say why.
    let waiting = progress(format_args!("Connecting to {what}"), None);
    let first = tokio::time::timeout(PATIENCE, Db::Connection::connect_with(&options)).await;
    drop(waiting);
    let first = first.map_err(|_| anyhow!("{what} did not answer in {PATIENCE:?}"))?;
    first
        .map_err(|cause| anyhow!("cannot connect to {what}: {cause}"))?
        .close()
        .await?;
    Ok(settings.connect_lazy_with(options))
}
