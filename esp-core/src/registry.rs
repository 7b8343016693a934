//! What the SDK needs of a schema registry. `esp_kafka::Registry` is the real one.

use std::fmt;

use async_trait::async_trait;
pub use esp_avro::{Limits as SchemaLimits, Schema};
use uuid::Uuid;

use crate::Error;
use crate::contract::labels;

/// A store of Avro schemas.
///
/// A call that outlasts [`Limits::registry_timeout`](crate::Limits::registry_timeout) is cancelled,
/// and counts as [`Unavailable`](crate::ErrorKind::Unavailable).
#[async_trait]
pub trait SchemaRegistry: Send + Sync + 'static {
    /// The id under which events of this schema are to be written, registering it if need be.
    ///
    /// A producer calls this at start-up only. Repeating the call is safe and gives the same id.
    ///
    /// # Errors
    ///
    /// [`Config`](crate::ErrorKind::Config) if the registry will not take the schema, and
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if it could not be asked.
    async fn register(&self, registration: &Registration<'_>) -> Result<u32, Error>;

    /// The schema that a record names, with its references resolved.
    ///
    /// # Errors
    ///
    /// The kind decides the record's fate. [`NotFound`](crate::ErrorKind::NotFound) is for an id
    /// that the registry itself says it does not know: the record is refused after a short wait.
    /// [`Invalid`](crate::ErrorKind::Invalid) is for a schema that is not usable Avro or is over
    /// the limits: the record is refused at once. On any other error the consumer pauses.
    async fn schema(&self, id: SchemaId, limits: &SchemaLimits) -> Result<Schema, Error>;

    /// As [`schema`](Self::schema), for an id on another team's topic, which is probably under `subject`. A registry
    /// with several contexts can have an id in each, and the subject says which is meant.
    ///
    /// # Errors
    ///
    /// As for [`schema`](Self::schema).
    async fn schema_under(
        &self,
        _subject: &str,
        id: SchemaId,
        limits: &SchemaLimits,
    ) -> Result<Schema, Error> {
        self.schema(id, limits).await
    }

    /// The text of a Protobuf schema, found as by [`schema_under`](Self::schema_under).
    ///
    /// # Errors
    ///
    /// As for [`schema`](Self::schema).
    async fn protobuf_schema(
        &self,
        _subject: &str,
        _: SchemaId,
        _: &SchemaLimits,
    ) -> Result<String, Error> {
        Err(Error::config(
            "this registry does not implement `SchemaRegistry::protobuf_schema`",
        ))
    }

    /// The schema whose fingerprint is in this `dataschema` URN, for a store that can look for
    /// one. It is asked before [`schema`](Self::schema), and its answer is checked.
    ///
    /// # Errors
    ///
    /// As for [`schema`](Self::schema).
    async fn fingerprinted(&self, _urn: &str) -> Result<Option<Schema>, Error> {
        Ok(None)
    }
}

/// How a record names its writer's schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SchemaId {
    /// A number, unique within one registry.
    Number(u32),
    /// A GUID, which Confluent's serializers can put in the `__value_schema_id` header.
    Guid(Uuid),
    /// The id of a schema's version in AWS Glue Schema Registry. Only a foreign record can have one.
    Glue(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(uuid) | Self::Glue(uuid) => uuid.fmt(f),
        }
    }
}

/// Which schema changes a product allows within one major version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compatibility {
    /// A new schema reads what the one before it wrote.
    Backward,
    /// A new schema reads what every earlier one wrote.
    BackwardTransitive,
    /// The schema before a new one reads what the new one writes.
    Forward,
    /// Every earlier schema reads what a new one writes.
    ForwardTransitive,
    /// Both backward and forward.
    Full,
    /// Both backward and forward, against every earlier schema: any minor version reads any other.
    FullTransitive,
}

// As the registry's API spells them.
labels!(Compatibility {
    Backward = "BACKWARD",
    BackwardTransitive = "BACKWARD_TRANSITIVE",
    Forward = "FORWARD",
    ForwardTransitive = "FORWARD_TRANSITIVE",
    Full = "FULL",
    FullTransitive = "FULL_TRANSITIVE",
});

/// The schema of one major version of one event type, and all that a subject strategy may use.
#[derive(Debug, Clone, Copy)]
pub struct Registration<'a> {
    topic: &'a str,
    event_type: &'a str,
    major: u32,
    schema: &'a Schema,
    compatibility: Compatibility,
}

impl<'a> Registration<'a> {
    /// Describes a schema to register.
    pub fn new(
        topic: &'a str,
        event_type: &'a str,
        major: u32,
        schema: &'a Schema,
        compatibility: Compatibility,
    ) -> Self {
        Self {
            topic,
            event_type,
            major,
            schema,
            compatibility,
        }
    }

    /// The topic, as the cluster names it.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// The event type, such as `com.acme.order.placed`.
    pub fn event_type(&self) -> &'a str {
        self.event_type
    }

    /// The contract's major version.
    pub fn major(&self) -> u32 {
        self.major
    }

    /// The schema.
    pub fn schema(&self) -> &'a Schema {
        self.schema
    }

    /// The level that the schema's registry subject must enforce.
    pub fn compatibility(&self) -> Compatibility {
        self.compatibility
    }
}
