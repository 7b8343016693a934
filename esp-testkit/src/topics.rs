//! Creating and configuring topics, and reading and resetting a group's offsets on them.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use esp_core::{Error, ErrorKind};
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::failed;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(20);

pub(crate) async fn create(brokers: &str, topic: &str, partitions: i32) -> Result<(), Error> {
    let runtime = Handle::current();
    on_topic("create the topic", brokers, topic, move |config, topic| {
        const BROKERS_DEFAULT: TopicReplication<'_> = TopicReplication::Fixed(-1);
        let admin: AdminClient<DefaultClientContext> = config.create()?;
        let new = [NewTopic::new(topic, partitions, BROKERS_DEFAULT)];
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        for result in runtime.block_on(admin.create_topics(&new, &options))? {
            match result {
                Ok(_) | Err((_, Code::TopicAlreadyExists)) => {}
                Err((_, code)) => return Err(KafkaError::AdminOp(code)),
            }
        }
        // The controller answers before the brokers have heard of the topic.
        until_ok(|| {
            let client: BaseConsumer = config.create()?;
            partitions_of(&client, topic)?
                .elements()
                .iter()
                .try_for_each(|entry| {
                    client
                        .fetch_watermarks(topic, entry.partition(), TIMEOUT)
                        .map(drop)
                })
        })
    })
    .await
}

pub(crate) async fn configure(
    brokers: &str,
    topic: &str,
    settings: &[(&str, &str)],
) -> Result<(), Error> {
    let runtime = Handle::current();
    let settings: Vec<(String, String)> = (settings.iter())
        .map(|&(name, value)| (name.into(), value.into()))
        .collect();
    on_topic(
        "configure the topic",
        brokers,
        topic,
        move |config, topic| {
            let admin: AdminClient<DefaultClientContext> = config.create()?;
            let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
            let resource = ResourceSpecifier::Topic(topic);
            let change = (settings.iter())
                .fold(AlterConfig::new(resource), |change, (name, value)| {
                    change.set(name, value)
                });
            for result in runtime.block_on(admin.alter_configs([&change], &options))? {
                result.map_err(|(_, code)| KafkaError::AdminOp(code))?;
            }
            // Here too, the controller answers first.
            until_ok(|| {
                let found = runtime.block_on(admin.describe_configs([&resource], &options))?;
                let is_known = |(name, value): &(String, String)| {
                    let mut entries = found.iter().flatten().filter_map(|topic| topic.get(name));
                    entries.any(|entry| entry.value.as_ref() == Some(value))
                };
                let known = settings.iter().all(is_known).then_some(());
                known.ok_or(KafkaError::AdminOp(Code::OperationTimedOut))
            })
        },
    )
    .await
}

pub(crate) async fn committed(
    brokers: &str,
    group: &str,
    topic: &str,
) -> Result<BTreeMap<i32, i64>, Error> {
    let group = group.to_owned();
    on_topic(
        "read the group's offsets",
        brokers,
        topic,
        |mut config, topic| {
            let client: BaseConsumer = config.set("group.id", group).create()?;
            let partitions = partitions_of(&client, topic)?;
            // A new cluster's coordinator takes a moment to load.
            let found = until_ok(|| client.committed_offsets(partitions.clone(), TIMEOUT))?;
            let mut offsets = BTreeMap::new();
            for entry in found.elements() {
                entry.error()?;
                if let Offset::Offset(offset) = entry.offset() {
                    offsets.insert(entry.partition(), offset);
                }
            }
            Ok(offsets)
        },
    )
    .await
}

/// Real Kafka takes an empty group's offsets from anyone, but the embedded cluster only from a
/// member, which is what `as_member` is for.
pub(crate) async fn reset(
    brokers: &str,
    group: &str,
    topic: &str,
    as_member: bool,
) -> Result<(), Error> {
    const DOING: &str = "reset the group's offsets, which needs all of its consumers stopped";
    let group = group.to_owned();
    on_topic(DOING, brokers, topic, move |mut config, topic| {
        // The embedded cluster makes a rebalance last almost a whole session timeout.
        config
            .set("session.timeout.ms", "3000")
            .set("heartbeat.interval.ms", "200");
        let client: BaseConsumer = config.set("group.id", group).create()?;
        let starts = partitions_of(&client, topic)?;
        for mut entry in starts.elements() {
            let (start, _) = client.fetch_watermarks(topic, entry.partition(), TIMEOUT)?;
            entry.set_offset(Offset::Offset(start))?;
        }
        if as_member {
            client.subscribe(&[topic])?;
        }
        // A consumer that has just stopped may still be leaving.
        until_ok(|| {
            client.poll(PAUSE);
            if as_member && client.assignment()?.count() < starts.count() {
                return Err(KafkaError::ConsumerCommit(Code::RebalanceInProgress));
            }
            client.commit(&starts, CommitMode::Sync)
        })
    })
    .await
}

/// Runs blocking work on a thread of its own, which a runtime's shutdown does not wait for.
pub(crate) async fn on_topic<T: Send + 'static>(
    doing: &'static str,
    brokers: &str,
    topic: &str,
    work: impl FnOnce(ClientConfig, &str) -> KafkaResult<T> + Send + 'static,
) -> Result<T, Error> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("allow.auto.create.topics", "false")
        .set("enable.auto.commit", "false");
    let (done, finished) = oneshot::channel();
    let name = topic.to_owned();
    let working = thread::Builder::new().spawn(move || drop(done.send(work(config, &name))));
    working.map_err(failed(doing))?;
    let result = finished.await.map_err(failed(doing))?;
    let result = result.map_err(|error| match error {
        KafkaError::MetadataFetch(Code::UnknownTopicOrPartition) => {
            Error::new(ErrorKind::NotFound, "there is no such topic")
        }
        error => failed(doing)(error),
    });
    result.map_err(|error| error.during(format_args!("`{topic}`")))
}

fn partitions_of(client: &BaseConsumer, topic: &str) -> KafkaResult<TopicPartitionList> {
    let mut partitions = TopicPartitionList::new();
    for found in client.fetch_metadata(Some(topic), TIMEOUT)?.topics() {
        if let Some(error) = found.error() {
            return Err(KafkaError::MetadataFetch(error.into()));
        }
        for partition in found.partitions() {
            partitions.add_partition(topic, partition.id());
        }
    }
    Ok(partitions)
}

fn until_ok<T>(mut attempt: impl FnMut() -> KafkaResult<T>) -> KafkaResult<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(_) if started.elapsed() < TIMEOUT => thread::sleep(PAUSE),
            result => return result,
        }
    }
}
