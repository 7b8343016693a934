//! Which topics there are and what they hold, and making a new one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use esp_core::Error;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::{MetadataPartition, MetadataTopic};

use super::session::{Session, refused, within};

pub(super) fn list(session: &Session) -> Result<BTreeMap<String, usize>, Error> {
    session.persist("list Kafka's topics", |wait| {
        let metadata = session.onlooker.fetch_metadata(None, wait)?;
        let counted = |topic: &MetadataTopic| Ok((topic.name().into(), partitions(topic)?.len()));
        metadata.topics().iter().map(counted).collect()
    })
}

pub(super) fn offsets(session: &Session, topic: &str) -> Result<Vec<(i32, Range<i64>)>, Error> {
    session.persist(format_args!("find the offsets of `{topic}`"), |wait| {
        let held = |partition| {
            let (start, end) = session.onlooker.fetch_watermarks(topic, partition, wait)?;
            Ok((partition, start..end))
        };
        led_partitions(session, topic, wait)?
            .into_iter()
            .map(held)
            .collect()
    })
}

pub(super) fn create(
    session: &Session,
    topic: &str,
    partitions: u32,
    replicas: Option<u16>,
    settings: &BTreeMap<&str, String>,
) -> Result<(), Error> {
    const CLUSTERS_DEFAULT: i32 = -1;
    let replication = TopicReplication::Fixed(replicas.map_or(CLUSTERS_DEFAULT, i32::from));
    // librdkafka refuses far smaller counts than one that does not fit, and says what it takes.
    let new = NewTopic::new(
        topic,
        partitions.try_into().unwrap_or(i32::MAX),
        replication,
    );
    let new = (settings.iter()).fold(new, |new, (name, value)| new.set(name, value));
    let creating = session
        .admin
        .create_topics([&new], &within(session.timeout));
    let created = session.runtime.block_on(creating).and_then(|results| {
        let failure = results.into_iter().find_map(Result::err);
        failure.map_or(Ok(()), |(_, code)| Err(KafkaError::AdminOp(code)))
    });
    created.map_err(|error| refused(format_args!("create `{topic}`"), error))?;
    // The controller answers before the brokers have heard of the topic.
    session.persist(format_args!("find the new topic `{topic}`"), |wait| {
        led_partitions(session, topic, wait).map(drop)
    })
}

/// Fails unless every partition has a leader.
fn led_partitions(session: &Session, topic: &str, wait: Duration) -> KafkaResult<Vec<i32>> {
    let metadata = session.onlooker.fetch_metadata(Some(topic), wait)?;
    let found = metadata.topics().first();
    let found = found.ok_or(KafkaError::MetadataFetch(Code::Partial))?;
    let led = |partition: &MetadataPartition| match partition.leader() {
        0.. => Ok(partition.id()),
        _ => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
    };
    partitions(found)?.iter().map(led).collect()
}

fn partitions(topic: &MetadataTopic) -> KafkaResult<&[MetadataPartition]> {
    match topic.error() {
        Some(error) => Err(KafkaError::MetadataFetch(error.into())),
        None => Ok(topic.partitions()),
    }
}
