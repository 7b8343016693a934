//! Creating topics and looking into them, without joining any group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use esp_core::transport::{Position, Record};
use esp_core::{Error, ErrorKind};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::failed;

const TIMEOUT: Duration = Duration::from_secs(30);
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

pub(crate) async fn records(brokers: &str, topic: &str) -> Result<Vec<(Position, Record)>, Error> {
    on_topic("read the topic", brokers, topic, |mut config, topic| {
        // librdkafka wants a group's name even for partitions assigned by hand.
        let client: BaseConsumer = config.set("group.id", "esp-testkit").create()?;
        let mut partitions = partitions_of(&client, topic)?;
        partitions.set_all_offsets(Offset::Beginning)?;
        client.assign(&partitions)?;

        let mut unread: BTreeSet<_> = partitions
            .elements()
            .iter()
            .map(|p| p.partition())
            .collect();
        let (name, started) = (Arc::<str>::from(topic), Instant::now());
        let mut records = Vec::new();
        while !unread.is_empty() {
            match client.poll(PAUSE) {
                Some(Ok(message)) => {
                    records.push(esp_kafka::__read_message(name.clone(), &message))
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(unread.remove(&partition)),
                Some(Err(error)) => return Err(error),
                None if started.elapsed() < TIMEOUT => {}
                None => return Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
            }
        }
        records.sort_by_key(|(position, _)| (position.partition(), position.offset()));
        Ok(records)
    })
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

/// Runs blocking work on a thread of its own, which a runtime's shutdown does not wait for.
async fn on_topic<T: Send + 'static>(
    doing: &'static str,
    brokers: &str,
    topic: &str,
    work: impl FnOnce(ClientConfig, &str) -> KafkaResult<T> + Send + 'static,
) -> Result<T, Error> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("allow.auto.create.topics", "false")
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .set("fetch.wait.max.ms", "10");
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
