//! PostgreSQL: one server at a time, and the copies that take its place.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use sqlx::{Connection, PgConnection, raw_sql};

use super::process::Process;
use super::world::eventually;

/// A port, and the data directory of whichever server has it.
#[derive(Clone)]
pub(super) struct Site {
    /// Reaches it with no proxy.
    url: Url,
    pub(super) port: u16,
    data: PathBuf,
    /// The run's, where `scripts/torture` has left the commands.
    directory: PathBuf,
}

pub(super) struct Database {
    pub(super) server: Process,
    pub(super) site: Site,
    /// Where the next copy goes.
    pub(super) spare: Site,
}

impl Database {
    pub(super) fn start(directory: &Path, url: &Url, spare_port: u16) -> Result<Self> {
        let site = |name: &str, port| Site {
            url: at_port(url, port),
            port,
            data: directory.join("postgres").join(name),
            directory: directory.to_owned(),
        };
        let first = site(
            "data",
            url.port().context("the database's URL has no port")?,
        );
        Ok(Self {
            server: first.start()?,
            site: first,
            spare: site("copy", spare_port),
        })
    }

    /// Takes a base backup into the spare site. A standby's is set up to follow this server.
    pub(super) async fn copy(&self, as_standby: bool) -> Result<()> {
        let (from, stale) = (&self.site, self.spare.data.clone());
        if stale.exists() {
            tokio::task::spawn_blocking(|| fs::remove_dir_all(stale)).await??;
        }
        let mut command = Process::command(["bash", "backup.sh"]);
        command.env("PGPASSWORD", from.url.password().unwrap_or_default());
        command.args([
            "--username",
            from.url.username(),
            "--port",
            &from.port.to_string(),
        ]);
        command.arg("--pgdata").arg(&self.spare.data);
        command.args(as_standby.then_some("--write-recovery-conf"));
        let mut backup = Process::start("backup", &mut command, &from.directory)?;
        backup.finish().await
    }

    /// Lets the standby receive all that is committed by now, and then nothing more.
    pub(super) async fn outrun_standby(&self) -> Result<()> {
        let flushed = sqlx::query_scalar("SELECT pg_current_wal_flush_lsn()::text");
        let flushed: String = flushed.fetch_one(&mut self.site.connect().await?).await?;
        let caught_up = async || {
            let ask = sqlx::query_scalar("SELECT pg_last_wal_receive_lsn() >= $1::pg_lsn");
            let mut standby = self.spare.connect().await?;
            let has_all: bool = ask.bind(&flushed).fetch_one(&mut standby).await?;
            ensure!(has_all, "it has not reached {flushed}");
            Ok(standby)
        };
        let mut standby = eventually("see the standby catch up", caught_up).await?;
        for statement in [
            "ALTER SYSTEM SET primary_conninfo = ''",
            "SELECT pg_reload_conf()",
        ] {
            raw_sql(statement).execute(&mut standby).await?;
        }
        Ok(())
    }
}

impl Site {
    pub(super) fn start(&self) -> Result<Process> {
        let mut command = Process::command(["bash", "postgres.sh", "-p", &self.port.to_string()]);
        Process::start(
            "postgres",
            command.arg("-D").arg(&self.data),
            &self.directory,
        )
    }

    pub(super) async fn await_server(&self) -> Result<()> {
        eventually("reach PostgreSQL", async || self.connect().await.map(drop)).await
    }

    pub(super) async fn promote(&self) -> Result<()> {
        let promote = sqlx::query_scalar("SELECT pg_promote()");
        let is_promoted: bool = promote.fetch_one(&mut self.connect().await?).await?;
        ensure!(is_promoted, "the standby was not promoted in time");
        Ok(())
    }

    async fn connect(&self) -> Result<PgConnection> {
        Ok(PgConnection::connect(self.url.as_str()).await?)
    }
}

pub(super) fn at_port(url: &Url, port: u16) -> Url {
    let mut url = url.clone();
    // It fails only for a URL with no host, which could not have been connected to either.
    url.set_port(Some(port)).ok();
    url
}
