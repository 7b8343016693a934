//! The flags that say where Kafka, the registry and the database are.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use esp_core::__private::setup::{KAFKA_BROKERS, KAFKA_CONFIG, REGISTRY_URL, given};
use esp_kafka::{Kafka, Registry};

const HEADING: &str = "Connections";

#[derive(Args)]
pub(crate) struct KafkaFlags {
    /// Kafka's brokers, as host:port with commas between them
    #[arg(long, env = KAFKA_BROKERS, value_name = "LIST", help_heading = HEADING)]
    brokers: Option<String>,
    /// A file of librdkafka settings, as name=value lines: TLS, SASL and the like
    #[arg(long, env = KAFKA_CONFIG, value_name = "FILE", help_heading = HEADING)]
    kafka_config: Option<OsString>,
    /// How long to wait for a cluster that does not answer
    #[arg(long, default_value = "15s", value_name = "TIME", help_heading = HEADING)]
    #[arg(value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl KafkaFlags {
    pub(crate) fn are_given(&self) -> bool {
        let has_file = self.kafka_config.as_ref().is_some_and(|it| !it.is_empty());
        given(self.brokers.as_deref()).is_some() || has_file
    }

    pub(crate) fn kafka(&self) -> Result<Kafka> {
        let (brokers, file) = (self.brokers.as_deref(), self.kafka_config.as_deref());
        let kafka = Kafka::from_given(brokers, "--brokers or ESP_KAFKA_BROKERS", file)?;
        let kafka = kafka.context("no brokers: give --brokers, or set ESP_KAFKA_BROKERS")?;
        Ok(kafka.history_timeout(self.timeout))
    }
}

#[derive(Args)]
pub(crate) struct RegistryFlags {
    /// The schema registry's URL, with user:password@ if it needs them
    #[arg(long, env = REGISTRY_URL, hide_env_values = true)]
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
