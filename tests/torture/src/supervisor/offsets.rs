//! A consumer group's offsets, seen and moved from outside it.

use std::time::Duration;

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::world::PARTITIONS;
use crate::worker::Role;

const TIMEOUT: Duration = Duration::from_secs(5);

/// How many records lie beyond the committed offsets.
pub(super) async fn lag(brokers: &str, group: Role, topic: &'static str) -> Result<i64> {
    with_offsets(brokers, group, topic, move |client, offsets| {
        let mut lag = 0;
        for (partition, offset) in offsets {
            lag += client.fetch_watermarks(topic, partition, TIMEOUT)?.1 - offset;
        }
        Ok(lag)
    })
    .await
}

/// Moves each partition back, as far as its start.
pub(super) async fn rewind(brokers: &str, group: Role, topic: &'static str, by: i64) -> Result<()> {
    with_offsets(brokers, group, topic, move |client, offsets| {
        let mut earlier = TopicPartitionList::new();
        for (partition, offset) in offsets {
            earlier.add_partition_offset(topic, partition, Offset::Offset(0.max(offset - by)))?;
        }
        Ok(client.commit(&earlier, CommitMode::Sync)?)
    })
    .await
}

async fn with_offsets<T: Send + 'static>(
    brokers: &str,
    group: Role,
    topic: &'static str,
    work: impl FnOnce(&BaseConsumer, Vec<(i32, i64)>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("group.id", group.name());
    let working = tokio::task::spawn_blocking(move || {
        let client: BaseConsumer = config.set("enable.auto.commit", "false").create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, PARTITIONS - 1);
        let mut offsets = Vec::new();
        for entry in client.committed_offsets(partitions, TIMEOUT)?.elements() {
            entry.error()?;
            let offset = match entry.offset() {
                Offset::Offset(offset) => offset,
                _ => 0,
            };
            offsets.push((entry.partition(), offset));
        }
        work(&client, offsets)
    });
    working.await?
}
