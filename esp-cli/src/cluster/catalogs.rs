//! The flags that say which catalogs there are, and what this deployment calls their things.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use esp_catalog::cluster::Topology;
use esp_core::Deployment;
use esp_kafka::{Registry, SubjectStrategy};

use crate::connections::RegistryFlags;

use crate::catalogs::read_catalogs;

const HEADING: &str = "Names, as the services' Deployment and Registry have them";

#[derive(Args)]
pub(super) struct CatalogFlags {
    /// The catalog of each service
    #[arg(required = true, value_name = "CATALOG")]
    catalogs: Vec<PathBuf>,
    /// What stands in front of each topic that is not renamed
    #[arg(long, value_name = "PREFIX", help_heading = HEADING)]
    pub(super) topic_prefix: Option<String>,
    /// What the cluster calls a declared topic. May be repeated
    #[arg(long, value_name = "DECLARED=ACTUAL", value_parser = renaming, help_heading = HEADING)]
    rename_topic: Vec<(String, String)>,
    /// A topic that mirrors a declared one from another cluster. May be repeated
    #[arg(long, value_name = "DECLARED=ACTUAL", value_parser = renaming, help_heading = HEADING)]
    replica: Vec<(String, String)>,
    /// Which subject each schema is under
    #[arg(long, value_enum, default_value_t, value_name = "NAME", help_heading = HEADING)]
    subject_strategy: Strategy,
    #[command(flatten)]
    registry: RegistryFlags,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Strategy {
    #[default]
    TopicTypeMajor,
    TopicName,
    RecordName,
    TopicRecordName,
}

impl CatalogFlags {
    pub(super) fn topology(&self) -> Result<Topology> {
        let catalogs: Vec<_> = read_catalogs(&self.catalogs)?;
        let prefixed = Deployment::new().topic_prefix(self.topic_prefix.as_deref().unwrap_or(""));
        let deployment = (self.rename_topic.iter()).fold(prefixed, |it, (declared, actual)| {
            it.rename_topic(declared, actual)
        });
        let deployment = (self.replica.iter()).fold(deployment, |it, (declared, actual)| {
            it.replica(declared, actual)
        });
        let topology = Topology::new(&catalogs, &deployment)?;
        for (declared, _) in &self.replica {
            ensure!(
                topology.declares(declared),
                "--replica: no catalog declares {declared:?}"
            );
        }
        // A slip here would create a topic that esp will never delete.
        let mut renamed = BTreeSet::new();
        for (declared, _) in &self.rename_topic {
            ensure!(
                topology.declares(declared),
                "--rename-topic: no catalog declares {declared:?}"
            );
            ensure!(
                renamed.insert(declared),
                "--rename-topic: {declared:?} is renamed twice"
            );
        }
        Ok(topology)
    }

    /// `None` only if no product needs one.
    pub(super) fn registry(&self, topology: &Topology) -> Result<Option<Registry>> {
        let registry = self.registry.registry()?;
        ensure!(
            registry.is_some() || topology.schemas().next().is_none(),
            "the catalogs have Avro schemas: give --registry, or set ESP_REGISTRY_URL"
        );
        let strategy = match self.subject_strategy {
            Strategy::TopicTypeMajor => SubjectStrategy::TopicTypeMajor,
            Strategy::TopicName => SubjectStrategy::TopicName,
            Strategy::RecordName => SubjectStrategy::RecordName,
            Strategy::TopicRecordName => SubjectStrategy::TopicRecordName,
        };
        Ok(registry.map(|registry| registry.subject_strategy(strategy)))
    }
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    let (declared, actual) = text.split_once('=').ok_or("write it as DECLARED=ACTUAL")?;
    Ok((declared.to_owned(), actual.to_owned()))
}
