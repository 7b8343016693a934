//! A relay or a consumer in a process of its own, so that its memory is its own too.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, stdin};
use tokio::process::{Child, Command};

use crate::rounds::Sample;
use crate::store::Store;
use crate::{Bench, consume, personal, topics};

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    /// Relays until its input is closed.
    Relay { store: String },
    /// Projects this many orders.
    Consume {
        store: String,
        prefix: String,
        events: u32,
    },
    /// The same for orders with an email, which is encrypted if there is a key store.
    ConsumeEmails {
        store: String,
        prefix: String,
        events: u32,
        key_store: Option<String>,
    },
}

pub(crate) struct Worker(Child);

impl Worker {
    pub(crate) fn start(task: &Task) -> Result<Self> {
        Self::start_in(&std::env::current_exe()?, task)
    }

    /// `program` is a build of this one.
    pub(crate) fn start_in(program: &Path, task: &Task) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg("--worker").arg(serde_json::to_string(task)?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self(command.kill_on_drop(true).spawn()?))
    }

    pub(crate) async fn finish(self) -> Result<Sample> {
        let output = self.0.wait_with_output().await?;
        ensure!(
            output.status.success(),
            "a worker ended with {}",
            output.status
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

pub(crate) async fn serve(bench: &Bench, task: &str) -> Result<()> {
    let mut sample = match serde_json::from_str(task)? {
        Task::Relay { store } => {
            let store: Store = Store::open(store).await?;
            let relay = store.outbox.relay(bench.stack.kafka().publisher()?);
            let closed = async { drop(stdin().read_u8().await) };
            tokio::spawn(relay.run(closed)).await?;
            Sample::default()
        }
        Task::Consume {
            store,
            prefix,
            events,
        } => {
            let store: Store = Store::open(store).await?;
            let deployment = topics::deployment(&bench.stack, &prefix);
            consume::one_by_one(&bench.stack, &store, &deployment, events).await?
        }
        Task::ConsumeEmails {
            store,
            prefix,
            events,
            key_store,
        } => {
            let deployment = topics::deployment(&bench.stack, &prefix);
            personal::consume_alone(
                bench,
                &Store::open(store).await?,
                &deployment,
                key_store,
                events,
            )
            .await?
        }
    };
    sample.megabytes = peak_megabytes("self")?;
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}

/// The most that a process has had resident.
pub(crate) fn peak_megabytes(process: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak = peak.context("the kernel reports no peak memory")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}
