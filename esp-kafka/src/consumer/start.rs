//! Starting a new group at the end of its topics.

use std::time::Duration;

use esp_core::__private::positions::Origin;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};

use super::origin;
use super::rebalance::Client;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Commits the end of every partition, unless the group already has an offset.
///
/// Committing before joining fixes the start once. Were it left to the first finished record, a
/// restart before then would skip whatever had arrived in between.
pub(super) fn commit_ends_if_new(client: &Client, topics: &[String]) -> KafkaResult<()> {
    let partitions = existing_partitions(client, topics)?;
    if partitions.count() == 0 {
        return Ok(());
    }
    let partitions = client.committed_offsets(partitions, TIMEOUT)?;
    for entry in partitions.elements() {
        entry.error()?;
        if entry.offset() != Offset::Invalid {
            return Ok(());
        }
    }
    let mut ends = TopicPartitionList::new();
    for entry in partitions.elements() {
        let (topic, partition) = (entry.topic(), entry.partition());
        let (_, start) = client.fetch_watermarks(topic, partition, TIMEOUT)?;
        origin::add_offset(
            &mut ends,
            (topic, partition),
            start,
            Origin {
                start,
                ..Origin::default()
            },
        )?;
    }
    match client.commit(&ends, CommitMode::Sync) {
        // The group has members, so where it starts has been settled without us.
        Err(KafkaError::ConsumerCommit(Code::UnknownMemberId)) => Ok(()),
        result => result,
    }
}

pub(super) fn existing_partitions(
    client: &Client,
    topics: &[String],
) -> KafkaResult<TopicPartitionList> {
    let mut partitions = TopicPartitionList::new();
    for name in topics {
        for topic in client.fetch_metadata(Some(name), TIMEOUT)?.topics() {
            match topic.error() {
                // All that a topic created later holds is new.
                None | Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => {}
                Some(error) => return Err(KafkaError::MetadataFetch(error.into())),
            }
            for partition in topic.partitions() {
                partitions.add_partition(name, partition.id());
            }
        }
    }
    Ok(partitions)
}
