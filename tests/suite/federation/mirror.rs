//! A stand-in for MirrorMaker 2, on a plain client so that none of esp's code does the copying.
//!
//! As `MirrorSourceTask` does, it gives a copy the record's partition, timestamp, key, headers and
//! value, and resumes from the offsets that it last stored. As `DefaultReplicationPolicy` does, it
//! names the replica after the source cluster's alias.

use std::time::Duration;

use esp_testkit::Stack;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::BorrowedHeaders;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::wait::within;

pub const PARTITIONS: i32 = 2;
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Mirror {
    topic: String,
    pub replica: String,
    source: StreamConsumer,
    target: FutureProducer,
    /// By partition, the next offset to copy.
    next: [i64; PARTITIONS as usize],
}

pub fn client(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers);
    config
}

impl Mirror {
    /// Creates the replica, with as many partitions as `topic` has.
    pub async fn new((alias, brokers): (&str, &str), topic: &str, target: &Stack) -> Self {
        let replica = format!("{alias}.{topic}");
        target.create_topic(&replica, PARTITIONS).await.unwrap();
        let mut source = client(brokers);
        // librdkafka wants a group even for partitions that are assigned by hand.
        source.set("group.id", &replica);
        source.set("enable.auto.commit", "false");
        source.set("fetch.wait.max.ms", "10");
        let mut target = client(target.brokers());
        Self {
            topic: topic.into(),
            replica,
            source: source.create().unwrap(),
            target: target.set("enable.idempotence", "true").create().unwrap(),
            next: Default::default(),
        }
    }

    /// Copies what it has not copied yet.
    pub async fn catch_up(&mut self) {
        for (partition, next) in (0..).zip(&mut self.next) {
            let marks = (self.source).fetch_watermarks(&self.topic, partition, PATIENCE);
            let (_, end) = marks.unwrap();
            let mut from = TopicPartitionList::new();
            (from.add_partition_offset(&self.topic, partition, Offset::Offset(*next))).unwrap();
            self.source.assign(&from).unwrap();
            while *next < end {
                let record = within("a record", self.source.recv()).await.unwrap();
                let copy = FutureRecord {
                    topic: &self.replica,
                    partition: Some(record.partition()),
                    timestamp: record.timestamp().to_millis(),
                    key: record.key(),
                    headers: record.headers().map(BorrowedHeaders::detach),
                    payload: record.payload(),
                };
                self.target.send(copy, PATIENCE).await.unwrap();
                *next = record.offset() + 1;
            }
        }
    }

    /// Crashes before it has stored any offset, so it copies everything again, to new offsets.
    pub async fn restart(&mut self) {
        self.next = Default::default();
        self.catch_up().await;
    }
}
