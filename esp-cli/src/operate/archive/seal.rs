//! `esp archive seal`.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use esp_kafka::shutdown_signal;
use esp_outbox::Database;
use esp_outbox::archive::{Archive, Head};
use futures_util::StreamExt;
use serde_json::json;

use crate::output::{Output, Verdict, progress};

#[derive(Args)]
pub(super) struct Seal {
    /// Go on until Ctrl-C or SIGTERM, with this pause, and print each new head
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    every: Option<Duration>,
}

impl Seal {
    pub(super) async fn run(
        self,
        archive: &Archive<impl Database>,
        output: Output,
    ) -> Result<Verdict> {
        let print = |head: Head| output.report(&json!({ "head": head.to_string() }), head);
        let Some(pause) = self.every else {
            let sealing = progress("Sealing", None);
            let head = archive.seal().await?;
            drop(sealing);
            return print(head).map(|()| Verdict::Clean);
        };
        ensure!(!pause.is_zero(), "--every must be longer than zero");
        let mut heads = pin!(archive.sealer(pause).take_until(shutdown_signal()?));
        while let Some(sealed) = heads.next().await {
            match sealed {
                Ok(head) => print(head)?,
                Err(error) => tracing::warn!("cannot seal: {:#}", anyhow::Error::new(error)),
            }
        }
        Ok(Verdict::Clean)
    }
}
