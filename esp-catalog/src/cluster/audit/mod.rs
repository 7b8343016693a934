//! Holding a live cluster against the catalogs.

mod cdc;
mod sample;
mod scope;
mod tally;
mod writer;

use std::collections::BTreeMap;
use std::fmt::Display;

use esp_core::registry::Registration;

pub use self::sample::{Sample, recent};
pub use self::scope::Scope;
use super::settings::{self, LiveTopic};
use super::{LiveSubject, Topology, finding, note};
use crate::Finding;

const DRIFT: &str = "drifted-setting";

impl Topology {
    /// Finds the products with no topic, and the topics in `scope` with no product. `existing` has
    /// each topic of the cluster, with its number of partitions.
    pub fn audit_topics(&self, existing: &BTreeMap<String, usize>, scope: &Scope) -> Vec<Finding> {
        let expected = self.streams.keys().chain(self.replicas.keys());
        let missing = expected.filter(|topic| !existing.contains_key(*topic));
        let missing = missing.filter_map(|topic| {
            let message = "it does not exist, or this client may not describe it";
            let evidence = vec![format!(
                "it is a topic of {}",
                self.product_on(topic)?.source
            )];
            Some(finding("missing-topic", topic, message, evidence))
        });
        let unmanaged = (existing.iter())
            .filter(|(topic, _)| scope.includes(topic) && self.product_on(topic).is_none())
            .map(|(topic, partitions)| self.unmanaged(topic, *partitions));
        missing.chain(unmanaged).collect()
    }

    /// Whether an audit looks into a topic. No scope leaves out a product's topic or its replica.
    pub fn audits(&self, topic: &str, scope: &Scope) -> bool {
        self.product_on(topic).is_some() || scope.includes(topic)
    }

    /// Finds the settings of a product's topic that are not what its catalog needs.
    pub fn audit_settings(&self, topic: &str, live: &LiveTopic) -> Option<Finding> {
        let differences = settings::differences(&self.streams.get(topic)?.product, live);
        let drifted = differences.iter().filter(|it| it.live != it.wanted);
        let evidence: Vec<_> = drifted.map(settings::Difference::evidence).collect();
        let message = "it is not set up as its catalog says: `esp provision` plans the way back";
        (!evidence.is_empty()).then(|| finding(DRIFT, topic, message, evidence))
    }

    fn unmanaged(&self, topic: &str, partitions: usize) -> Finding {
        let mut evidence = vec![format!("partitions: {partitions}")];
        let mut is_known_foreign = false;
        for reader in &self.readers {
            let Some(source) = reader.topics.get(topic) else {
                continue;
            };
            is_known_foreign |= source.is_none();
            let role = source.as_deref().unwrap_or("a foreign topic");
            evidence.push(format!("{} reads it as {role}", reader.title()));
        }
        // A name alone does not make it a replica: a stranger's copy could have it too.
        let mirrored = self.streams.iter().filter(|(own, _)| {
            let alias = topic.strip_suffix(own.as_str());
            alias.is_some_and(|alias| alias.ends_with('.'))
        });
        evidence.extend(mirrored.map(|(_, stream)| {
            let declared = &stream.product.topic;
            format!("if it mirrors {declared}, say so: --replica {declared}={topic}")
        }));
        let message = "no catalog owns it: declare it as a product, or leave it out with --ignore";
        let unmanaged = finding("unmanaged-topic", topic, message, evidence);
        if is_known_foreign {
            note(unmanaged)
        } else {
            unmanaged
        }
    }
}

impl LiveSubject {
    /// Finds a schema that is not registered, or whose subject would take a breaking change.
    pub fn audit(&self, registration: &Registration<'_>) -> Option<Finding> {
        if !self.has_schema {
            // A producer that may register does so as it starts, so it is only a note.
            let message = "it lacks the catalog's schema, so a `lookup_only` producer cannot start";
            return Some(note(finding(
                "missing-schema",
                &self.name,
                message,
                Vec::new(),
            )));
        }
        let live = self.level.as_deref().unwrap_or("the registry's default");
        let wanted = registration.compatibility();
        let evidence = vec![format!(
            "compatibility is {live}, and the catalog needs {wanted}"
        )];
        let message = "it may take a schema that breaks consumers: run `esp provision --apply`";
        (!self.level_suffices).then(|| finding(DRIFT, &self.name, message, evidence))
    }
}

/// What could not be looked at has not passed.
pub fn unchecked(topic: &str, what: &str, reason: impl Display) -> Finding {
    let message = format!("its {what} could not be checked");
    finding("unchecked", topic, message, vec![format!("{reason:#}")])
}
