//! Topics, records and schemas for tests to start from.

use std::time::Duration;

use bytes::Bytes;
use esp_core::Error;
use esp_core::registry::{
    Compatibility, Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry,
};
use esp_core::transport::{Headers, Publish, Record};
use esp_kafka::{Kafka, Registry};
use esp_testkit::Stack;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use uuid::Uuid;

/// Turns a hang into a failure. No test depends on its length.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(Duration::from_secs(90), future).await;
    outcome.expect("this should have happened by now")
}

/// For state that sends no signal when it changes.
pub(crate) async fn until(condition: impl AsyncFn() -> bool) {
    let mut interval = tokio::time::interval(Duration::from_millis(50));
    soon(async {
        while !condition().await {
            interval.tick().await;
        }
    })
    .await;
}

pub(crate) fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", Uuid::new_v4().simple())
}

pub(crate) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test"))
}

pub(crate) fn record(topic: &str, key: &str, value: impl Into<Bytes>) -> Record {
    let key = Bytes::copy_from_slice(key.as_bytes());
    Record::new(topic, Some(key), Headers::new(), Some(value.into()))
}

/// Runs a scenario on the embedded cluster, and again on real Kafka.
macro_rules! on_both_clusters {
    ($($scenario:ident($partitions:literal),)*) => {$(
        mod $scenario {
            use super::*;

            #[tokio::test]
            async fn embedded() {
                $scenario(Scene::embedded($partitions).await).await;
            }

            #[tokio::test]
            #[ignore = "needs real servers: run scripts/test"]
            async fn real() {
                $scenario(Scene::real($partitions).await).await;
            }
        }
    )*};
}
pub(crate) use on_both_clusters;

/// Keys that Java's partitioner sends to partitions 0 and 1 of two.
pub(crate) const KEYS: [&str; 2] = ["a", "d"];

/// A topic and a group that no other test uses.
pub(crate) struct Scene {
    pub(crate) stack: Stack,
    pub(crate) topic: String,
    pub(crate) group: String,
}

impl Scene {
    pub(crate) async fn embedded(partitions: i32) -> Self {
        Self::on(
            Stack::embedded().await.unwrap(),
            unique("topic"),
            partitions,
        )
        .await
    }

    pub(crate) async fn real(partitions: i32) -> Self {
        Self::on(Stack::real().await.unwrap(), unique("topic"), partitions).await
    }

    /// One partition on real Kafka, with a topic setting.
    pub(crate) async fn real_with(setting: &str, value: &str) -> Self {
        Self::real_with_all(&[(setting, value)]).await
    }

    pub(crate) async fn real_with_all(settings: &[(&str, &str)]) -> Self {
        let (stack, topic) = (Stack::real().await.unwrap(), unique("topic"));
        let mut config = ClientConfig::new();
        let admin: AdminClient<_> = config
            .set("bootstrap.servers", stack.brokers())
            .create()
            .unwrap();
        let new = NewTopic::new(&topic, 1, TopicReplication::Fixed(1));
        let new = (settings.iter()).fold(new, |new, (name, value)| new.set(name, value));
        let created = admin.create_topics([&new], &AdminOptions::new()).await;
        created.unwrap().remove(0).unwrap();
        Self::on(stack, topic.clone(), 1).await
    }

    async fn on(stack: Stack, topic: String, partitions: i32) -> Self {
        stack.create_topic(&topic, partitions).await.unwrap();
        let group = unique("group");
        Self {
            stack,
            topic,
            group,
        }
    }

    pub(crate) fn kafka(&self) -> Kafka {
        (self.stack.kafka())
            .set("auto.commit.interval.ms", "20")
            .set("heartbeat.interval.ms", "200")
    }

    pub(crate) async fn publish(&self, key: &str, count: usize) {
        let publisher = self.kafka().publisher().unwrap();
        let record = record(&self.topic, key, "0123456789");
        let all = (0..count).map(|_| publisher.publish(&record));
        futures_util::future::try_join_all(all).await.unwrap();
    }

    pub(crate) fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.stack.brokers());
        config
    }

    /// Does to the first partition what retention would.
    pub(crate) async fn delete_before(&self, offset: i64) {
        let admin: AdminClient<_> = self.config().create().unwrap();
        let mut before = TopicPartitionList::new();
        (before.add_partition_offset(&self.topic, 0, Offset::Offset(offset))).unwrap();
        let deleted = admin.delete_records(&before, &AdminOptions::new()).await;
        deleted.unwrap().elements()[0].error().unwrap();
    }

    /// Writes one record in a transaction that stays open.
    pub(crate) fn begin_transaction(&self, key: &str) -> Transaction {
        let producer: BaseProducer = ClientConfig::new()
            .set("bootstrap.servers", self.stack.brokers())
            .set("transactional.id", unique("transaction"))
            .create()
            .unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        let record = BaseRecord::to(&self.topic).key(key).payload("");
        producer.send(record).unwrap();
        producer.flush(PATIENCE).unwrap();
        Transaction(producer)
    }

    pub(crate) async fn committed(&self, partition: i32) -> Option<i64> {
        let all = self.stack.committed(&self.group, &self.topic).await;
        all.unwrap().get(&partition).copied()
    }

    pub(crate) async fn until_committed(&self, partition: i32, offset: i64) {
        until(async || self.committed(partition).await >= Some(offset)).await;
        assert_eq!(self.committed(partition).await, Some(offset));
    }
}

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Transaction(BaseProducer);

impl Transaction {
    pub(crate) fn commit(self) {
        self.0.commit_transaction(PATIENCE).unwrap();
    }

    pub(crate) fn abort(self) {
        self.0.abort_transaction(PATIENCE).unwrap();
    }
}

pub(crate) const ID: &str = r#"{"name":"id","type":"long"}"#;

/// The text of a record named `acme.<name>`.
pub(crate) fn avro(name: &str, fields: &[&str]) -> String {
    let fields = fields.join(",");
    format!(r#"{{"type":"record","name":"{name}","namespace":"acme","fields":[{fields}]}}"#)
}

pub(crate) fn order(fields: &[&str]) -> Schema {
    Schema::parse(&avro("Order", fields), &[], &SchemaLimits::default()).unwrap()
}

/// Registers a major version of the type `placed`, under BACKWARD.
pub(crate) async fn register(
    registry: &Registry,
    topic: &str,
    major: u32,
    schema: &Schema,
) -> Result<u32, Error> {
    let registration = Registration::new(topic, "placed", major, schema, Compatibility::Backward);
    registry.register(&registration).await
}

pub(crate) async fn fetch(registry: &Registry, id: u32) -> Result<Schema, Error> {
    registry
        .schema(SchemaId::Number(id), &SchemaLimits::default())
        .await
}
