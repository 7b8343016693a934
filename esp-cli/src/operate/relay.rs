//! `esp relay`.

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use clap::Args;
use esp_core::Error;
use esp_core::transport::{Position, Publish, Record};
use esp_kafka::{Publisher, shutdown_signal};
use esp_outbox::{Database, Outbox};
use humantime::parse_duration;
use serde_json::json;
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use crate::connections::KafkaFlags;
use crate::output::{Output, Verdict};

const EXAMPLES: &str = "\
Examples:
  esp relay --database postgres://orders@db/orders --brokers kafka-1:9092
  esp relay --poll-interval 50ms --keep-receipts 7d

It waits out any outage, until Ctrl-C or SIGTERM. Several relays share the work.";

/// Publish a service's outbox, from a process of its own
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Relay {
    /// How often an idle relay looks for rows, since an enqueue in another process cannot wake it [default: 250ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    poll_interval: Option<Duration>,
    /// How long the others wait for a silent relay [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    lease: Option<Duration>,
    /// Keep a receipt of each record for this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    keep_receipts: Option<Duration>,
    #[command(flatten)]
    database: DatabaseFlags,
    #[command(flatten)]
    kafka: KafkaFlags,
}

/// Resolves only if the cluster can never be published to. The relay waits out anything else.
async fn refusal(kafka: &esp_kafka::Kafka) -> Error {
    loop {
        match kafka.check().await {
            Ok(()) => std::future::pending().await,
            Err(error) if error.kind() == esp_core::ErrorKind::Config => return error,
            Err(_) => tokio::time::sleep(Duration::from_secs(15)).await,
        }
    }
}

impl OnDatabase for Relay {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let (stop, published) = (shutdown_signal()?, Arc::<AtomicU64>::default());
        let kafka = self.kafka.kafka().await?;
        let publisher = Counting(kafka.publisher()?, Arc::clone(&published));
        let mut relay = Outbox::open(pool).await?.relay(publisher);
        if let Some(interval) = self.poll_interval {
            relay = relay.poll_interval(interval);
        }
        if let Some(length) = self.lease {
            relay = relay.lease(length);
        }
        if let Some(time) = self.keep_receipts {
            relay = relay.keep_receipts(time);
        }
        tokio::select! {
            () = relay.run(stop) => {}
            error = refusal(&kafka) => return Err(error.into()),
            never = show_progress(&published) => match never {},
        }
        let published = published.load(Relaxed);
        let text = format!("Stopped. Records published: {published}.");
        output.report(&json!({ "published": published }), text)?;
        Ok(Verdict::Clean)
    }
}

/// In lines, because a relay's stderr is usually a log.
async fn show_progress(published: &AtomicU64) -> Infallible {
    let _ = writeln!(io::stderr(), "Relaying until Ctrl-C or SIGTERM.");
    let mut shown = 0;
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        let count = published.load(Relaxed);
        if std::mem::replace(&mut shown, count) != count {
            let _ = writeln!(io::stderr(), "Records published: {count}.");
        }
    }
}

struct Counting(Publisher, Arc<AtomicU64>);

#[async_trait]
impl Publish for Counting {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        let position = self.0.publish(record).await?;
        self.1.fetch_add(1, Relaxed);
        Ok(position)
    }
}
