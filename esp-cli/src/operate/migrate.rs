//! `esp migrate`.

use anyhow::Result;
use clap::Args;
use esp_core::ErrorKind;
use esp_outbox::{Database, Migration, Outbox, migrate, migrations};
use serde_json::json;
use sqlx::{Pool, Postgres, Sqlite};

use super::database::{DatabaseFlags, Kind, OnDatabase};
use crate::output::{Output, Verdict, progress};

const EXAMPLES: &str = "\
Examples:
  esp migrate --database postgres://orders@db/orders
  esp migrate --sql --dialect sqlite > esp.sql

The SQL for SQLite needs version 3.42 or later.";

/// Create or upgrade esp's tables in a service's database
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Migrate {
    /// Print every migration's SQL for a tool of your own, and connect to nothing
    #[arg(long)]
    sql: bool,
    /// Whose SQL to print; by default the database's, or else PostgreSQL's
    #[arg(long, requires = "sql")]
    dialect: Option<Kind>,
    #[command(flatten)]
    database: DatabaseFlags,
}

impl Migrate {
    pub(super) fn only_prints(&self) -> bool {
        self.sql
    }

    pub(super) fn print(&self, output: Output) -> Result<Verdict> {
        let kind = match self.dialect {
            Some(kind) => Some(kind),
            None => self.database.url()?.map(|(kind, _)| kind),
        };
        let steps: Vec<_> = match kind {
            Some(Kind::Sqlite) => migrations::<Sqlite>().collect(),
            Some(Kind::Postgres) | None => migrations::<Postgres>().collect(),
        };
        let data =
            |it: &Migration| json!({ "version": it.version(), "name": it.name(), "sql": it.sql() });
        let text = |it: &Migration| format!("-- {}\nBEGIN;\n{}COMMIT;", it.name(), it.sql());
        output.report(
            &json!({ "migrations": steps.iter().map(data).collect::<Vec<_>>() }),
            steps.iter().map(text).collect::<Vec<_>>().join("\n\n"),
        )?;
        Ok(Verdict::Clean)
    }
}

impl OnDatabase for Migrate {
    const CREATES: bool = true;

    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let migrating = progress("Migrating", None);
        let changed = match Outbox::open(pool.clone()).await {
            Err(error) if error.kind() == ErrorKind::Config => true,
            opened => opened.map(|_| false)?,
        };
        migrate(&pool).await?;
        drop(migrating);
        let version = migrations::<Db>().last().map_or(0, |last| last.version());
        let when = if changed { "now" } else { "already" };
        let text = format!("esp's tables are {when} at version {version}.");
        output.report(&json!({ "version": version, "changed": changed }), text)?;
        Ok(Verdict::Clean)
    }
}
