//! `esp tail`.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use clap::Args;
use esp_core::transport::Position;
use esp_kafka::shutdown_signal;
use futures_util::StreamExt;
use serde_json::json;

use super::shown::{DecodingFlags, Shown};
use crate::connections::KafkaFlags;
use crate::output::{Output, Verdict, progress};

const EXAMPLES: &str = "\
Examples:
  esp tail orders.lifecycle
  esp tail orders.lifecycle --from-beginning --count 100 --json | jq .data

It joins no consumer group, and checks no signature. Exit status 1 says that a record was bad.";

/// Decode a topic's CloudEvents as they arrive
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Tail {
    /// The topic, as the cluster names it
    topic: String,
    /// Start with the oldest records, not the next
    #[arg(long)]
    from_beginning: bool,
    /// Stop after this many records, good or bad
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    #[command(flatten)]
    decoding: DecodingFlags,
    #[command(flatten)]
    kafka: KafkaFlags,
}

impl Tail {
    pub(super) async fn run(self, output: Output) -> Result<Verdict> {
        let (kafka, decoder) = (self.kafka.kafka()?, self.decoding.decoder()?);
        let waiting = progress(format_args!("Looking for {}", self.topic), None);
        let log = kafka.follow(&self.topic, self.from_beginning).await?;
        drop(waiting);
        let mut records = log.records.take(self.count.unwrap_or(usize::MAX));
        let (stop, mut any_bad) = (shutdown_signal()?, false);
        if std::io::stderr().is_terminal() {
            writeln!(std::io::stderr(), "Following {}; Ctrl-C stops.", self.topic)?;
        }

        let following = async {
            while let Some((position, record)) = records.next().await.transpose()? {
                let shown = decoder.show(&record).await?;
                any_bad |= matches!(shown, Shown::Bad { .. });
                self.print(shown, position, output)?;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            ended = following => ended?,
            () = stop => {}
        }
        Ok(Verdict::findings_if(any_bad))
    }

    fn print(&self, shown: Shown, position: Position, output: Output) -> Result<()> {
        let (topic, partition, offset) = (&self.topic, position.partition(), position.offset());
        let text = format!("{partition}/{offset}  {shown}");
        match shown {
            Shown::Event(mut event) => {
                // As text, because a CloudEvents integer has only 32 bits.
                event.attributes.extend([
                    ("kafkapartition".into(), partition.to_string()),
                    ("kafkaoffset".into(), offset.to_string()),
                ]);
                output.report(&event, text)
            }
            Shown::Bad { error } => {
                let bad = json!({
                    "error": error, "topic": topic, "partition": partition, "offset": offset,
                });
                output.report(&bad, text)
            }
        }
    }
}
