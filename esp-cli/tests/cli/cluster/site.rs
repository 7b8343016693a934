//! Catalog files, and a prefix of their own on the real servers.

use std::path::PathBuf;
use std::process::Command;

use esp_catalog::Catalog;
use esp_core::transport::{Headers, Publish, Record};
use esp_core::{Deployment, Error};
use esp_kafka::Registry;
use esp_testkit::Stack;
use tempfile::TempDir;
use uuid::Uuid;

use crate::run::esp;
use crate::shop::{Money, OrderPlaced, order_producer, saved};

pub(super) const ORDERS: &str = "orders.lifecycle";

pub(super) struct Files {
    pub(super) folder: TempDir,
    catalogs: Vec<PathBuf>,
}

impl Files {
    pub(super) fn new(catalogs: &[Catalog]) -> Self {
        let folder = TempDir::new().unwrap();
        let save = |(n, catalog)| saved(catalog, folder.path(), &format!("{n}.json"));
        let catalogs = catalogs.iter().enumerate().map(save).collect();
        Self { folder, catalogs }
    }

    pub(super) fn esp(&self, args: &[&str]) -> Command {
        let mut command = esp(args);
        command.args(&self.catalogs);
        command
    }
}

pub(super) struct Site {
    pub(super) stack: Stack,
    pub(super) files: Files,
    pub(super) prefix: String,
}

impl Site {
    pub(super) async fn new(catalogs: &[Catalog]) -> Self {
        Self {
            stack: Stack::real().await.unwrap(),
            files: Files::new(catalogs),
            prefix: format!("{}.", Uuid::new_v4().simple()),
        }
    }

    pub(super) fn esp(&self, args: &[&str]) -> Command {
        let mut command = self.files.esp(args);
        command.args(["--topic-prefix", &self.prefix]);
        command.env("ESP_KAFKA_BROKERS", self.stack.brokers());
        command.env("ESP_REGISTRY_URL", self.stack.registry_url());
        command
    }

    pub(super) fn topic(&self, declared: &str) -> String {
        format!("{}{declared}", self.prefix)
    }

    /// An event from the owner's own producer, which starts only if its schema is registered.
    pub(super) async fn order(&self, registry: Registry) -> Result<Record, Error> {
        let deployment = Deployment::new().topic_prefix(&self.prefix);
        let deployment = deployment.registry(registry.lookup_only());
        let producer = order_producer(&deployment).start().await?;
        let draft = producer.event(OrderPlaced {
            order_id: 7,
            total: Money {
                amount: 5.into(),
                currency: "EUR".into(),
            },
            weight: 100,
            email: "SECRET@example.com".into(),
        });
        Ok(draft.seal().await?.into_newest())
    }

    pub(super) fn record(&self, topic: &str, headers: &[(&str, &str)], value: &[u8]) -> Record {
        let mut all = Headers::new();
        for (name, value) in headers {
            all.push(name, Some(value.as_bytes()));
        }
        Record::new(
            self.topic(topic),
            Some("7".into()),
            all,
            Some(value.to_vec().into()),
        )
    }

    /// Creates the topics that are missing, with one partition.
    pub(super) async fn write(&self, records: &[Record]) {
        let mut topics: Vec<_> = records.iter().map(Record::topic).collect();
        topics.dedup();
        for topic in topics {
            self.stack.create_topic(topic, 1).await.unwrap();
        }
        let publisher = self.stack.kafka().publisher().unwrap();
        for record in records {
            publisher.publish(record).await.unwrap();
        }
    }
}
