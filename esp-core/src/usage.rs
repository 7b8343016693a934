//! What a producer or a consumer tells the catalog about itself.

use esp_avro::Schema;

use crate::{Access, ActionContract, Event, EventContract, ProductContract};

/// The builder of a producer, a consumer or an intent.
#[diagnostic::on_unimplemented(
    message = "a catalog cannot list `{Self}`",
    note = "pass the `ProducerBuilder` before `.start()`, or the `ConsumerBuilder` or `IntentBuilder` before `.build()`"
)]
pub trait Catalogued {
    /// What it was told to publish or to read.
    fn usage(&self) -> Usage;
}

/// What a service does with events.
pub enum Usage {
    /// A producer's types.
    Publishes(Vec<Declaration>),
    /// A consumer's name, and what it reads.
    Consumes(String, Reading),
    /// An intent's name, and what it reads from an archive.
    Assembles(String, Reading),
}

/// One major version of an event type, as this program was compiled with it.
#[derive(Clone, Copy)]
pub struct Declaration {
    /// What was declared.
    pub contract: EventContract,
    /// Whether its data is JSON, of which the schema only gives the shape.
    pub is_json: bool,
    /// Builds its schema.
    pub schema: fn() -> Result<Schema, esp_avro::Error>,
}

impl Declaration {
    pub(crate) fn of<E: Event>() -> Self {
        Self {
            contract: E::CONTRACT,
            is_json: E::JSON.is_some(),
            schema: Schema::of::<E>,
        }
    }
}

/// What a consumer reads, and why.
#[derive(Clone, Default)]
pub struct Reading {
    /// Its purpose and clearance.
    pub access: Access,
    /// The types that have a handler or an upcaster.
    pub events: Vec<Declaration>,
    /// The products of which every event is read, whatever its type.
    pub products: Vec<ProductContract>,
    /// The declared topics that have no contract.
    pub foreign_topics: Vec<&'static str>,
    /// The actions whose gates it feeds.
    pub actions: Vec<ActionContract>,
}
