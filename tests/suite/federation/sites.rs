//! Two sites. The owner publishes at the remote one, and consumers run at home.

use esp_core::transport::{Publish, Record};
use esp_core::{Actor, Context, Deployment, OwnedBy, Producer, Product};
use esp_kafka::{Kafka, Registry};
use esp_outbox::{Consumer, ConsumerBuilder, Counts};
use futures_util::FutureExt;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;

use super::mirror::{Mirror, PARTITIONS, PATIENCE, client};
pub use crate::postgres::store::world::*;
use crate::wait::{REGISTRY, until};

pub struct Sites {
    pub home: World,
    /// The remote site's settings. It shares its keyring and its topics' names with home.
    pub remote: Deployment,
    pub remote_registry: Registry,
    remote_brokers: String,
}

impl Sites {
    pub async fn new() -> Self {
        let variable = |name| {
            let unset = |_| panic!("{name} is not set: run `scripts/services up --remote`");
            std::env::var(name).unwrap_or_else(unset)
        };
        let remote_registry = Registry::new(variable("ESP_TEST_REMOTE_REGISTRY_URL")).unwrap();
        let home = World::new().await;
        Self {
            remote: (home.deployment.clone().registry(remote_registry.clone())).origin("prod-eu"),
            remote_brokers: variable("ESP_TEST_REMOTE_BROKERS"),
            remote_registry,
            home,
        }
    }

    /// Creates a product's topic at the remote site, and its replica at home.
    pub async fn mirror<P: Product>(&self) -> Mirror {
        let topic = self.remote.topic_of::<P>();
        let admin: AdminClient<DefaultClientContext> =
            client(&self.remote_brokers).create().unwrap();
        let new = [NewTopic::new(
            &topic,
            PARTITIONS,
            TopicReplication::Fixed(1),
        )];
        let created = admin.create_topics(&new, &AdminOptions::new()).await;
        created.unwrap().remove(0).unwrap();
        // The controller answers before the broker has heard of the topic.
        let is_known = || {
            let metadata = admin.inner().fetch_metadata(Some(&topic), PATIENCE);
            metadata.is_ok_and(|it| it.topics()[0].partitions().len() == PARTITIONS as usize)
        };
        until("the remote topic", async || is_known()).await;
        Mirror::new(("eu", &self.remote_brokers), &topic, &self.home.stack).await
    }

    /// Home's settings, with a replica of `P` and the remote registry to fall back on.
    pub fn federated<P: Product>(&self, mirror: &Mirror) -> Deployment {
        (self.home.deployment.clone())
            .replica(P::CONTRACT.topic(), &mirror.replica)
            .fallback_registry(self.remote_registry.clone())
    }

    /// A producer of `E` with a new key, for the principal that `actor` names.
    pub async fn producer<C: Context, E: OwnedBy<C>>(
        &self,
        deployment: &Deployment,
        actor: Actor,
    ) -> Producer<C> {
        let key = (self.home.keys).issue(actor.id(), C::CONTRACT.name(), [actor.kind()]);
        let producer = Producer::builder(deployment, actor).signer(key);
        let _turn = REGISTRY.lock().await;
        producer.publishes::<E>().start().await.unwrap()
    }

    /// Writes records at the remote site, and has them copied home.
    pub async fn copy(&self, mirror: &mut Mirror, records: impl IntoIterator<Item = &Record>) {
        let publisher = Kafka::new(&self.remote_brokers).publisher().unwrap();
        for record in records {
            publisher.publish(record).await.unwrap();
        }
        mirror.catch_up().await;
    }

    pub fn consumer(&self, name: &str, deployment: &Deployment) -> ConsumerBuilder<Db> {
        Consumer::builder(self.home.name(name), &self.home.outbox, deployment)
    }

    pub fn consume_remotely(&self, consumer: &Consumer<Db>) -> Running {
        let kafka = Kafka::new(&self.remote_brokers);
        Running::spawn(|stop| kafka.consume(consumer.clone(), stop).map(Result::unwrap))
    }
}

/// Waits until this many records have had their ending, whichever it is.
pub async fn ended(consumer: &Consumer<Db>, records: u64) -> Counts {
    until("the records' endings", async || {
        let it = consumer.counts();
        it.handled + it.duplicates + it.skipped + it.dead_letters + it.held + it.stale >= records
    })
    .await;
    consumer.counts()
}
