//! A child of the supervisor. Until it is reaped its pid is ours, so no signal can go astray.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Well over the deadlines within which relays and consumers promise to shut down.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Process {
    pub(super) name: String,
    child: Child,
}

impl Process {
    /// Each child gets a session of its own, because the kernel hangs up on a process group that
    /// is orphaned while a member is frozen, as when the shell that started a run leaves.
    pub(super) fn command<const N: usize>(words: [&str; N]) -> Command {
        let mut command = Command::new("setsid");
        command.args(words);
        command
    }

    /// Call this on the main thread: a parent-death signal comes when the spawning thread ends.
    pub(super) fn start(name: &str, command: &mut Command, directory: &Path) -> Result<Self> {
        let log = directory.join(format!("{name}.log"));
        let log = File::options().create(true).append(true).open(log)?;
        command.current_dir(directory).stdin(Stdio::piped());
        let child = command.stdout(log.try_clone()?).stderr(log).spawn();
        Ok(Self {
            child: child.with_context(|| format!("cannot start {name}"))?,
            name: name.to_owned(),
        })
    }

    pub(super) fn check_alive(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => Err(Death(format!("{} ended by itself: {status}", self.name)).into()),
            None => Ok(()),
        }
    }

    pub(super) fn signal(&mut self, signal: &str) -> Result<()> {
        self.check_alive()?;
        // The standard library sends only SIGKILL, and the workspace forbids unsafe code.
        let kill = format!("kill -s {signal} {}", self.child.id());
        let status = Command::new("sh").args(["-c", &kill]).status()?;
        ensure!(status.success(), "cannot signal {}", self.name);
        Ok(())
    }

    pub(super) async fn end_with(&mut self, signal: &str) -> Result<()> {
        self.signal(signal)?;
        self.wait().await.map(drop)
    }

    /// Asks a worker to shut down.
    pub(super) async fn stop(&mut self) -> Result<()> {
        self.check_alive()?;
        drop(self.child.stdin.take());
        let status = self.wait().await?;
        let failed = Death(format!("{} shut down badly: {status}", self.name));
        ensure!(status.success(), failed);
        Ok(())
    }

    /// Waits for a program of the harness's own to do its work.
    pub(super) async fn finish(&mut self) -> Result<()> {
        let status = self.wait().await?;
        ensure!(status.success(), "{} failed: {status}", self.name);
        Ok(())
    }

    async fn wait(&mut self) -> Result<ExitStatus> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err(Death(format!("{} did not end in {PATIENCE:?}", self.name)).into())
    }
}

/// A finding about a process, as opposed to a failure of the harness.
#[derive(Debug)]
pub(super) struct Death(pub(super) String);

impl std::fmt::Display for Death {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Death {}
