//! `esp positions`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use esp_core::transport::Position;
use esp_outbox::{Database, Outbox, StoredPosition};
use serde::Serialize;
use serde_json::json;
use sqlx::Pool;

use super::database::{DatabaseFlags, OnDatabase};
use super::intervention::Warrant;
use super::table::{table, time};
use crate::connections::KafkaFlags;
use crate::output::{Output, Verdict, progress};

const EXAMPLES: &str = "\
Examples:
  esp positions --consumer billing
  esp positions skip orders.lifecycle 3 --to 1200 --consumer billing --by on-call --why 'A load test'
  esp positions rewind orders.lifecycle 3 --to 900 --consumer billing --by on-call --why 'Skipped too far'

A running consumer follows a move within a second. Lag is shown if brokers are given. Exit status 1
says that a position is no longer in its log.";

/// Show where consumers stand and how far behind they are, and skip or rewind on purpose
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Positions {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this consumer's. Skipping and rewinding need it
    #[arg(long, value_name = "NAME", global = true)]
    consumer: Option<String>,
    #[command(flatten)]
    kafka: KafkaFlags,
    #[command(flatten)]
    database: DatabaseFlags,
}

#[derive(Subcommand)]
enum Action {
    /// Move forwards. The events in between are never handled
    Skip(Move),
    /// Move backwards. The inbox drops the events that were handled before
    Rewind(Move),
}

#[derive(Args)]
struct Move {
    /// The topic, as the cluster names it
    topic: String,
    /// The partition
    partition: i32,
    /// The next offset to read
    #[arg(long, value_name = "OFFSET")]
    to: i64,
    #[command(flatten)]
    warrant: Warrant,
    #[command(flatten)]
    kafka: KafkaFlags,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    position: StoredPosition,
    /// The offsets that the partition holds, if Kafka was asked and has it.
    log: Option<Range<i64>>,
    lag: Option<i64>,
}

impl OnDatabase for Positions {
    fn flags(&self) -> &DatabaseFlags {
        &self.database
    }

    async fn run<Db: Database>(self, pool: Pool<Db>, output: Output) -> Result<Verdict> {
        let outbox = Outbox::open(pool).await?;
        let mut positions = outbox.positions().await?;
        if let Some(name) = &self.consumer {
            let known = BTreeSet::from_iter(positions.iter().map(|it| &it.consumer));
            ensure!(
                known.contains(name),
                "{name:?} has stored no position; the consumers that have are {known:?}"
            );
            positions.retain(|it| it.consumer == *name);
        }
        let (wanted, is_skip) = match &self.action {
            None => {
                let advice = "cannot tell the lag; to see the positions alone, leave out --brokers and ESP_KAFKA_BROKERS";
                return list(
                    with_logs(positions, &self.kafka).await.context(advice)?,
                    output,
                );
            }
            Some(Action::Skip(wanted)) => (wanted, true),
            Some(Action::Rewind(wanted)) => (wanted, false),
        };
        let consumer = self.consumer.as_deref();
        let consumer = consumer.context("say whose position with --consumer")?;
        let Move {
            topic,
            partition,
            to,
            ..
        } = wanted;
        positions.retain(|it| (&it.topic, &it.partition) == (topic, partition));
        let place = format!("{topic} partition {partition}");
        // The flags may stand before the subcommand or after it.
        let kafka = [&wanted.kafka, &self.kafka]
            .into_iter()
            .find(|it| it.are_given());
        let kafka = kafka.context("no brokers: give --brokers, or set ESP_KAFKA_BROKERS")?;
        let row = with_logs(positions, kafka).await?.pop();
        let row = row.with_context(|| format!("{consumer:?} has no position in {place}"))?;
        let log = row.log.with_context(|| format!("Kafka has no {place}"))?;
        let from = row.position.next;
        ensure!(
            (log.start..=log.end).contains(to),
            "a reader of {place} can go on from an offset of {} to {}, and not from {to}",
            log.start,
            log.end
        );
        ensure!(
            !is_skip || *to > from,
            "{consumer} is at {from}, so {to} is no skip"
        );
        ensure!(
            is_skip || *to < from,
            "{consumer} is at {from}, so {to} is no rewind"
        );
        let (position, by) = (
            Position::new(*partition, *to),
            wanted.warrant.authorisation(),
        );
        outbox.move_position(consumer, topic, position, &by).await?;
        let text = format!("{consumer} goes on from offset {to} of {place}. It was at {from}.");
        output.report(&json!({ "from": from, "to": to }), text)?;
        Ok(Verdict::Clean)
    }
}

async fn with_logs(positions: Vec<StoredPosition>, flags: &KafkaFlags) -> Result<Vec<Row>> {
    let mut logs = BTreeMap::new();
    if flags.are_given() && !positions.is_empty() {
        let (_asking, admin) = (
            progress("Asking Kafka", None),
            flags.kafka().await?.admin().await?,
        );
        for (topic, _) in admin.topics().await? {
            if positions.iter().any(|it| it.topic == topic) {
                let held = admin.offsets(&topic).await?.into_iter();
                logs.extend(held.map(|(partition, log)| ((topic.clone(), partition), log)));
            }
        }
    }
    let row = |position: StoredPosition| {
        let log = logs
            .get(&(position.topic.clone(), position.partition))
            .cloned();
        let lag = log.as_ref().map(|log| (log.end - position.next).max(0));
        Row { position, log, lag }
    };
    Ok(positions.into_iter().map(row).collect())
}

fn list(rows: Vec<Row>, output: Output) -> Result<Verdict> {
    let heads = [
        "CONSUMER",
        "TOPIC",
        "PARTITION",
        "NEXT",
        "LAG",
        "STORED",
        "NOTE",
    ];
    let text = table(
        heads,
        rows.iter().map(Row::cells),
        "No consumer has stored a position.",
    );
    output.report(&json!({ "positions": rows }), text)?;
    Ok(Verdict::findings_if(rows.iter().any(Row::is_lost)))
}

impl Row {
    fn is_lost(&self) -> bool {
        let holds = |log: &Range<i64>| (log.start..=log.end).contains(&self.position.next);
        !self.log.as_ref().is_none_or(holds)
    }

    fn cells(&self) -> [String; 7] {
        let position = &self.position;
        let note = match (&self.log, position.recovering_to) {
            (Some(log), _) if self.is_lost() => {
                format!("lost: the log has {} to {}", log.start, log.end)
            }
            (_, Some(until)) => format!("recovering, up to {until}"),
            _ => String::new(),
        };
        [
            position.consumer.clone(),
            position.topic.clone(),
            position.partition.to_string(),
            position.next.to_string(),
            self.lag.map_or("-".into(), |lag| lag.to_string()),
            time(position.stored_at),
            note,
        ]
    }
}
