//! A consumer group's offsets, seen and moved from outside it.

use std::time::Duration;

use anyhow::Result;
use esp_torture::chronicle::Offsets;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::world::PARTITIONS;
use crate::worker::Role;

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn committed(brokers: &str, group: Role, topic: &'static str) -> Result<Offsets> {
    with_client(brokers, group, move |client| committed_in(client, topic)).await
}

pub(super) async fn ends(brokers: &str, topic: &'static str) -> Result<Offsets> {
    // The group is neither joined nor asked about.
    with_client(brokers, Role::Writer, move |client| ends_of(client, topic)).await
}

/// How many records lie beyond the committed offsets.
pub(super) async fn lag(brokers: &str, group: Role, topic: &'static str) -> Result<i64> {
    with_client(brokers, group, move |client| {
        let committed: i64 = committed_in(client, topic)?.values().sum();
        Ok(ends_of(client, topic)?.values().sum::<i64>() - committed)
    })
    .await
}

/// Moves each partition back, as far as its start, and says where to.
pub(super) async fn rewind(
    brokers: &str,
    group: Role,
    topic: &'static str,
    by: i64,
) -> Result<Offsets> {
    with_client(brokers, group, move |client| {
        let (mut offsets, mut earlier) = (committed_in(client, topic)?, TopicPartitionList::new());
        for (&partition, offset) in &mut offsets {
            *offset = 0.max(*offset - by);
            earlier.add_partition_offset(topic, partition, Offset::Offset(*offset))?;
        }
        client.commit(&earlier, CommitMode::Sync)?;
        Ok(offsets)
    })
    .await
}

fn committed_in(client: &BaseConsumer, topic: &str) -> Result<Offsets> {
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, PARTITIONS - 1);
    let mut offsets = Offsets::new();
    for entry in client.committed_offsets(partitions, TIMEOUT)?.elements() {
        entry.error()?;
        let offset = match entry.offset() {
            Offset::Offset(offset) => offset,
            _ => 0,
        };
        offsets.insert(entry.partition(), offset);
    }
    Ok(offsets)
}

fn ends_of(client: &BaseConsumer, topic: &str) -> Result<Offsets> {
    let end = |partition| {
        Ok((
            partition,
            client.fetch_watermarks(topic, partition, TIMEOUT)?.1,
        ))
    };
    (0..PARTITIONS).map(end).collect()
}

async fn with_client<T: Send + 'static>(
    brokers: &str,
    group: Role,
    work: impl FnOnce(&BaseConsumer) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("group.id", group.name())
        .set("enable.auto.commit", "false");
    tokio::task::spawn_blocking(move || work(&config.create()?)).await?
}
