//! The flags that say where Kafka, the registry and the database are.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use esp_catalog::__private::read_text;
use esp_kafka::{Kafka, Registry};

const HEADING: &str = "Connections";

#[derive(Args)]
pub(crate) struct KafkaFlags {
    /// Kafka's brokers, as host:port with commas between them
    #[arg(long, env = "ESP_KAFKA_BROKERS", value_name = "LIST", help_heading = HEADING)]
    brokers: Option<String>,
    /// A file of librdkafka settings, as name=value lines: TLS, SASL and the like
    #[arg(long, env = "ESP_KAFKA_CONFIG", value_name = "FILE", help_heading = HEADING)]
    kafka_config: Option<OsString>,
    /// How long to wait for a cluster that does not answer
    #[arg(long, default_value = "15s", value_name = "TIME", help_heading = HEADING)]
    #[arg(value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl KafkaFlags {
    pub(crate) fn kafka(&self) -> Result<Kafka> {
        let (mut brokers, settings) = (given(self.brokers.as_deref()), self.settings()?);
        for (name, listed) in &settings {
            let names_brokers = ["bootstrap.servers", "metadata.broker.list"].contains(&&**name);
            if names_brokers && *brokers.get_or_insert(listed) != listed {
                bail!("`{name}` in --kafka-config is not --brokers or ESP_KAFKA_BROKERS: drop one");
            }
        }
        let brokers = brokers.context("no brokers: give --brokers, or set ESP_KAFKA_BROKERS")?;
        let kafka = Kafka::new(brokers).history_timeout(self.timeout);
        Ok((settings.iter()).fold(kafka, |kafka, (name, value)| kafka.set(name, value)))
    }

    fn settings(&self) -> Result<Vec<(String, String)>> {
        let mut settings = Vec::new();
        let Some(file) = self.kafka_config.as_ref().filter(|file| !file.is_empty()) else {
            return Ok(settings);
        };
        for (number, line) in (1..).zip(read_text(file.as_ref())?.lines().map(str::trim)) {
            match line.split_once('=') {
                _ if line.is_empty() || line.starts_with('#') => {}
                Some((name, value)) => settings.push((name.trim().into(), value.trim().into())),
                // The line may be a secret, so it is not shown.
                None => bail!("{}:{number}: write a setting as name=value", file.display()),
            }
        }
        Ok(settings)
    }
}

#[derive(Args)]
pub(crate) struct RegistryFlags {
    /// The schema registry's URL, with user:password@ if it needs them
    #[arg(long, env = "ESP_REGISTRY_URL", hide_env_values = true)]
    #[arg(value_name = "URL", help_heading = HEADING)]
    registry: Option<String>,
}

impl RegistryFlags {
    /// `None` if no URL was given: only Avro needs one.
    pub(crate) fn registry(&self) -> Result<Option<Registry>> {
        let url = given(self.registry.as_deref());
        Ok(url.map(Registry::new).transpose()?)
    }
}

/// A variable that is set to nothing is as good as unset.
pub(crate) fn given(value: Option<&str>) -> Option<&str> {
    value.map(str::trim).filter(|value| !value.is_empty())
}
