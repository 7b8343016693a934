//! Topics that one run has to itself, and plain rdkafka clients for them.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use esp_bench_codec::order::OrderLifecycle;
use esp_core::transport::{Publish, Record};
use esp_core::{Deployment, Product};
use esp_testkit::Stack;
use futures_util::future::try_join_all;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::FutureRecord;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::task::block_in_place;
use uuid::Uuid;

use crate::arrivals::Arrivals;
use crate::orders::{Decoder, Orders, in_bulk};
use crate::rounds::reach;

const TIMEOUT: Duration = Duration::from_secs(60);

/// When the broker appended the first and the last record of a run.
pub(crate) struct Span {
    pub(crate) first: SystemTime,
    pub(crate) last: SystemTime,
}

pub(crate) struct Topics<'a> {
    pub(crate) stack: &'a Stack,
    pub(crate) prefix: String,
    partitions: i32,
    created: Vec<String>,
}

impl<'a> Topics<'a> {
    /// A new prefix, with a topic for the orders.
    pub(crate) async fn create(stack: &'a Stack, partitions: i32) -> Result<Self> {
        let mut topics = Self {
            stack,
            prefix: format!("{}.", crate::store::unique_name()),
            partitions,
            created: Vec::new(),
        };
        topics.add::<OrderLifecycle>().await?;
        Ok(topics)
    }

    pub(crate) async fn add<P: Product>(&mut self) -> Result<()> {
        let topic = self.deployment().topic_of::<P>();
        self.stack.create_topic(&topic, self.partitions).await?;
        // The log then times a run, and nobody has to watch it closely.
        let stamped = [("message.timestamp.type", "LogAppendTime")];
        self.stack.configure_topic(&topic, &stamped).await?;
        self.created.push(topic);
        Ok(())
    }

    pub(crate) fn deployment(&self) -> Deployment {
        deployment(self.stack, &self.prefix)
    }

    pub(crate) fn orders(&self) -> String {
        self.deployment().topic_of::<OrderLifecycle>()
    }

    pub(crate) async fn fill(&self, orders: &Orders, events: u32) -> Result<()> {
        let publisher = self.stack.kafka().publisher()?;
        for numbers in in_bulk(events) {
            // No two records of a subject are in flight together.
            for wave in orders
                .records(numbers)
                .await?
                .chunks(orders.subjects as usize)
            {
                try_join_all(wave.iter().map(|record| publisher.publish(record))).await?;
            }
        }
        Ok(())
    }

    /// What a careful engineer would set on a producer.
    pub(crate) fn producer(&self, linger_ms: &str) -> ClientConfig {
        let mut config = self.client();
        config
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("linger.ms", linger_ms);
        config
    }

    /// The same for a consumer, in a new group.
    pub(crate) fn consumer(&self) -> ClientConfig {
        let mut config = self.client();
        config
            .set("group.id", crate::store::unique_name())
            .set("auto.offset.reset", "earliest")
            .set("enable.auto.offset.store", "false")
            .set("fetch.queue.backoff.ms", "10");
        config
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.stack.brokers())
            .set("socket.nagle.disable", "true");
        config
    }

    /// Every partition of the orders, from its start.
    pub(crate) fn assignment(&self) -> Result<TopicPartitionList> {
        let mut all = TopicPartitionList::new();
        for partition in 0..self.partitions {
            all.add_partition_offset(&self.orders(), partition, Offset::Beginning)?;
        }
        Ok(all)
    }

    /// Waits until the orders' topic has as many records as a run has events.
    pub(crate) async fn await_records(&self, events: u32) -> Result<()> {
        let client: BaseConsumer = self.consumer().create()?;
        let interval = Duration::from_millis(250);
        reach(events, interval, async || {
            block_in_place(|| self.count(&client))
        })
        .await
    }

    fn count(&self, client: &BaseConsumer) -> Result<u64> {
        let ends = (0..self.partitions).map(|partition| {
            let (_, end) = client.fetch_watermarks(&self.orders(), partition, TIMEOUT)?;
            Ok(u64::try_from(end)?)
        });
        ends.sum()
    }

    /// Reads the orders back, and fails unless each is there, in its subject's order, with its
    /// subject for a key and with headers of the same names as `model`'s.
    pub(crate) fn verify(&self, events: u32, subjects: u32, model: &Record) -> Result<Span> {
        block_in_place(|| {
            let client: BaseConsumer = self.consumer().create()?;
            client.assign(&self.assignment()?)?;
            let (decoder, mut arrivals) = (Decoder::new()?, Arrivals::new(events, subjects));
            let (mut first, mut last) = (u64::MAX, 0);
            for _ in 0..self.count(&client)? {
                let message = client.poll(TIMEOUT).context("the topic ends early")??;
                let placed = decoder.read(message.payload())?;
                arrivals.note(placed.number)?;
                let key = message
                    .key()
                    .and_then(|key| Uuid::try_parse_ascii(key).ok());
                let headers = message.headers().into_iter().flat_map(Headers::iter);
                let names = headers
                    .filter(|h| h.value.is_some())
                    .map(|h| h.key.as_bytes());
                ensure!(
                    key == Some(placed.order_id) && names.eq(model.headers().iter().map(|h| h.0)),
                    "event {} has another key or other headers than esp gives it",
                    placed.number
                );
                let stamp = message.timestamp().to_millis();
                let stamp = u64::try_from(stamp.context("a record has no time")?)?;
                (first, last) = (first.min(stamp), last.max(stamp));
            }
            arrivals.check_complete()?;
            let time = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
            Ok(Span {
                first: time(first),
                last: time(last),
            })
        })
    }

    pub(crate) async fn remove(self) -> Result<()> {
        let admin: AdminClient<DefaultClientContext> = self.client().create()?;
        let names: Vec<_> = self.created.iter().map(String::as_str).collect();
        for deleted in admin.delete_topics(&names, &AdminOptions::new()).await? {
            deleted.map_err(|(topic, code)| anyhow!("cannot delete {topic}: {code}"))?;
        }
        Ok(())
    }
}

pub(crate) fn deployment(stack: &Stack, prefix: &str) -> Deployment {
    Deployment::new()
        .registry(stack.registry())
        .topic_prefix(prefix)
}

pub(crate) fn native_headers(record: &Record) -> Result<OwnedHeaders> {
    let mut native = OwnedHeaders::new_with_capacity(16);
    for (name, value) in record.headers().iter() {
        let key = str::from_utf8(name)?;
        native = native.insert(Header { key, value });
    }
    Ok(native)
}

pub(crate) fn native_record(record: &Record) -> Result<FutureRecord<'_, [u8], [u8]>> {
    let mut native = FutureRecord::to(record.topic()).headers(native_headers(record)?);
    (native.key, native.payload) = (record.key(), record.value());
    Ok(native)
}
