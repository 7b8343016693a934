//! Fetching what Kafka and the registry have, in the form that the catalogs are held against.

use std::collections::BTreeMap;

use esp_catalog::cluster::{LiveSubject, LiveTopic, Topology};
use esp_core::Error;
use esp_core::registry::Registration;
use esp_kafka::{Admin, Kafka, Registry};

use crate::output::progress;

pub(super) struct Cluster {
    pub(super) admin: Admin,
    /// Every topic, with its number of partitions.
    pub(super) topics: BTreeMap<String, usize>,
}

impl Cluster {
    pub(super) async fn reach(kafka: &Kafka) -> Result<Self, Error> {
        let _progress = progress("Listing topics", None);
        let admin = kafka.admin().await?;
        let topics = admin.topics().await?;
        Ok(Self { admin, topics })
    }

    /// `None` if it does not exist.
    pub(super) async fn topic(&self, name: &str) -> Result<Option<LiveTopic>, Error> {
        let Some(&partitions) = self.topics.get(name) else {
            return Ok(None);
        };
        let settings = self.admin.settings(name).await?;
        Ok(Some(LiveTopic {
            partitions,
            settings: settings.values,
            overridden: settings.overridden,
        }))
    }
}

pub(super) async fn subjects<'a>(
    topology: &'a Topology,
    registry: Option<&Registry>,
) -> Result<Vec<(Registration<'a>, LiveSubject)>, Error> {
    let mut subjects = Vec::new();
    let Some(registry) = registry else {
        return Ok(subjects);
    };
    let progress = progress(
        "Looking up schemas",
        Some(topology.schemas().count() as u64),
    );
    for registration in progress.wrap_iter(topology.schemas()) {
        let standing = registry.standing(&registration).await?;
        let subject = LiveSubject {
            name: standing.subject,
            level: standing.level,
            level_suffices: standing.level_suffices,
            has_schema: standing.has_schema,
        };
        subjects.push((registration, subject));
    }
    Ok(subjects)
}
