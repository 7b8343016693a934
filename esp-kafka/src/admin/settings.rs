//! Reading and changing a topic's settings.
//!
//! rdkafka drops the broker's error for each topic of these two requests. A refused read looks like
//! a topic with no settings, and a refused change like a success, so neither is taken at its word.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use rdkafka::admin::{AlterConfig, ConfigSource, ResourceSpecifier};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::session::{Session, refused, within};

/// A topic's settings, as a broker reports them.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TopicSettings {
    /// The values in force, less those that the broker keeps secret.
    pub values: BTreeMap<String, String>,
    /// Which settings are the topic's own. It inherits the others from the cluster.
    pub overridden: BTreeSet<String>,
}

pub(super) fn read(session: &Session, topic: &str) -> Result<TopicSettings, Error> {
    let doing = format!("read the settings of `{topic}`");
    let settings = session.persist(&doing, |wait| describe(session, topic, wait))?;
    if settings.values.is_empty() {
        let message = format!("cannot {doing}; check that this client has DescribeConfigs on it");
        return Err(Error::new(ErrorKind::Forbidden, message));
    }
    Ok(settings)
}

pub(super) fn change(
    session: &Session,
    topic: &str,
    changes: &BTreeMap<&str, String>,
) -> Result<(), Error> {
    let doing = format!("change the settings of `{topic}`");
    let before = read(session, topic)?;
    // The request replaces all of a topic's overrides, and the incremental one has no safe binding.
    let mut request = AlterConfig::new(ResourceSpecifier::Topic(topic));
    for name in &before.overridden {
        let value = before.values.get(name).ok_or_else(|| {
            let why = format!("the broker hides the value of `{name}`, which would be lost");
            Error::new(ErrorKind::Config, format!("cannot {doing}: {why}"))
        })?;
        request = request.set(name, value);
    }
    let request = (changes.iter()).fold(request, |it, (name, value)| it.set(name, value));
    let changing = session
        .admin
        .alter_configs([&request], &within(session.timeout));
    (session.runtime.block_on(changing)).map_err(|error| refused(&doing, error))?;

    let confirmed = session.persist(&doing, |wait| {
        let now = describe(session, topic, wait)?;
        let mut changes = changes.iter();
        let is_made = changes.all(|(&name, value)| {
            now.overridden.contains(name) && now.values.get(name) == Some(value)
        });
        is_made
            .then_some(())
            .ok_or(KafkaError::AdminOp(Code::OperationTimedOut))
    });
    confirmed.map_err(|error| {
        let advice = "check that this client has AlterConfigs on it, and the cluster's policy";
        let message = format!("{error}: no broker reports the new values; {advice}");
        Error::new(error.kind(), message)
    })
}

fn describe(session: &Session, topic: &str, wait: Duration) -> KafkaResult<TopicSettings> {
    let resource = ResourceSpecifier::Topic(topic);
    let describing = session.admin.describe_configs([&resource], &within(wait));
    let mut settings = TopicSettings::default();
    for described in session.runtime.block_on(describing)? {
        for entry in described.map_err(KafkaError::AdminOp)?.entries {
            if entry.source == ConfigSource::DynamicTopic {
                settings.overridden.insert(entry.name.clone());
            }
            settings
                .values
                .extend(entry.value.map(|value| (entry.name, value)));
        }
    }
    Ok(settings)
}
