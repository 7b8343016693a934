//! What an operator, or retention, does to a group and its topic with Kafka's own tools.

use std::time::Duration;

use esp_testkit::Stack;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::stage::{World, until};

const TIMEOUT: Duration = Duration::from_secs(30);

/// A consumer's group on one topic. Its client never joins.
pub struct Group {
    stack: Stack,
    name: String,
    topic: String,
    partitions: i32,
    config: ClientConfig,
    client: BaseConsumer,
}

impl Group {
    pub async fn of(world: &World, consumer: &str, topic: &str) -> Self {
        let (name, topic) = (world.name(consumer), world.name(topic));
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", world.stack.brokers());
        let mut member = config.clone();
        member.set("group.id", &name);
        let client: BaseConsumer = member.set("enable.auto.commit", "false").create().unwrap();
        let metadata = client.fetch_metadata(Some(&topic), TIMEOUT).unwrap();
        Self {
            stack: Stack::real().await.unwrap(),
            partitions: metadata.topics()[0].partitions().len() as i32,
            name,
            topic,
            config,
            client,
        }
    }

    fn list(&self, offset: impl Fn(i32) -> Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in 0..self.partitions {
            (list.add_partition_offset(&self.topic, partition, offset(partition))).unwrap();
        }
        list
    }

    fn ends(&self) -> TopicPartitionList {
        self.list(|partition| {
            let held = (self.client).fetch_watermarks(&self.topic, partition, TIMEOUT);
            Offset::Offset(held.unwrap().1)
        })
    }

    /// The offsets, each with its metadata.
    pub fn committed(&self) -> TopicPartitionList {
        let all = self.list(|_| Offset::Invalid);
        self.client.committed_offsets(all, TIMEOUT).unwrap()
    }

    /// Waits until Kafka has the group's word that it has finished all that the topic holds.
    pub async fn caught_up(&self) {
        let ends = offsets(&self.ends());
        until("the group's offsets", async || {
            offsets(&self.committed()) == ends
        })
        .await;
    }

    /// A consumer that has just stopped may still be leaving.
    pub async fn commit(&self, offsets: &TopicPartitionList) {
        until("an empty group", async || {
            self.client.commit(offsets, CommitMode::Sync).is_ok()
        })
        .await;
    }

    pub async fn reset_to_earliest(&self) {
        let reset = self.stack.reset_offsets(&self.name, &self.topic);
        reset.await.unwrap();
    }

    pub async fn reset_to_latest(&self) {
        self.commit(&self.ends()).await;
    }

    /// Does what retention would to all that the topic holds.
    pub async fn expire_records(&self) {
        let admin: AdminClient<_> = self.config.create().unwrap();
        let deleted = admin
            .delete_records(&self.ends(), &AdminOptions::new())
            .await;
        for partition in deleted.unwrap().elements() {
            partition.error().unwrap();
        }
    }

    /// Deletes the topic, whereupon Kafka forgets the group's offsets, and makes it again.
    pub async fn make_topic_again(&self) {
        let admin: AdminClient<_> = self.config.create().unwrap();
        let (topics, options) = ([&*self.topic], AdminOptions::new());
        let deleted = admin.delete_topics(&topics, &options).await;
        deleted.unwrap().remove(0).unwrap();
        let created = self.stack.create_topic(&self.topic, self.partitions);
        created.await.unwrap();
    }

    pub async fn forgotten(&self) {
        until("Kafka to forget the offsets", async || {
            offsets(&self.committed()).iter().all(|it| *it == 0)
        })
        .await;
    }
}

/// By partition. One with no offset counts as being at 0.
fn offsets(list: &TopicPartitionList) -> Vec<i64> {
    let offset = |offset: Offset| offset.to_raw().unwrap().max(0);
    list.elements()
        .iter()
        .map(|it| offset(it.offset()))
        .collect()
}
