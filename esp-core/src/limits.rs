//! Bounds on what is written and read.

use std::time::Duration;

/// Bounds on size and depth, and on the wait for a schema. A producer checks the first two at
/// enqueue, and a consumer before it decodes.
///
/// Give both sides the same limits: a consumer refuses what is over its own.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    max_record_bytes: usize,
    avro: esp_avro::Limits,
    pub(crate) registry_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // librdkafka sends at most 1,000,000 bytes by default, its own framing included.
            max_record_bytes: 999_000,
            avro: esp_avro::Limits::default(),
            // Well above what esp's own client takes, with its retries, to fail by itself.
            registry_timeout: Duration::from_secs(120),
        }
    }
}

impl Limits {
    /// Sets the most bytes in a record's key, headers and value together. The default, 999,000,
    /// fits Kafka's defaults: raise `message.max.bytes` on client and topic along with it.
    #[must_use]
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.max_record_bytes = bytes;
        self
    }

    /// Sets how deeply an event's data may nest. JSON never goes deeper than 127 levels.
    #[must_use]
    pub fn max_depth(mut self, levels: usize) -> Self {
        self.avro = self.avro.with_max_depth(levels);
        self
    }

    /// Sets the most bytes in a writer's schema, with its references.
    #[must_use]
    pub fn max_schema_bytes(mut self, bytes: usize) -> Self {
        self.avro = self.avro.with_max_schema_bytes(bytes);
        self
    }

    /// Sets how long a [registry](crate::registry::SchemaRegistry) may take to register or find one
    /// schema, with all its requests, before it counts as unavailable. The default is two minutes.
    #[must_use]
    pub fn registry_timeout(mut self, timeout: Duration) -> Self {
        self.registry_timeout = timeout;
        self
    }

    pub(crate) fn record_bytes(&self) -> usize {
        self.max_record_bytes
    }

    pub(crate) fn avro(&self) -> &esp_avro::Limits {
        &self.avro
    }
}
