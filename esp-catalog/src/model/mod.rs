//! A catalog, field for field as it stands in its file. `docs/guides/catalog.md` describes the format.

mod access;
mod provenance;
mod rules;
mod spelling;
mod text;

use std::collections::BTreeSet;

use chrono::NaiveDate;
use esp_core::registry::Compatibility;
use esp_core::{Authority, Classification, EventClass, ReplayMode};
use serde::{Deserialize, Serialize};

pub(crate) use provenance::{Derivation, Grant, SourceEvent};
pub(crate) use text::{AvroSchema, Lag, Name, Percentage, Retention, Revision, Version};

/// What one service publishes and consumes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    pub(crate) esp_catalog: Revision,
    pub(crate) service: Name,
    /// The owner of every product here.
    pub(crate) context: Context,
    #[serde(default, deserialize_with = "rules::products")]
    pub(crate) products: Vec<Product>,
    #[serde(default, deserialize_with = "rules::consumers")]
    pub(crate) consumers: Vec<Consumer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Context {
    pub(crate) name: Name,
    pub(crate) team: String,
    pub(crate) contact: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Product {
    pub(crate) name: Name,
    pub(crate) topic: Name,
    pub(crate) meaning: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) clarification: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) references: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) guidance: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deprecated: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sunset: Option<NaiveDate>,
    pub(crate) authority: Authority,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) derivation: Option<Derivation>,
    /// Foreign topics.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) translated_from: Vec<Name>,
    pub(crate) format: Format,
    pub(crate) compatibility: Compatibility,
    pub(crate) signed: bool,
    pub(crate) ordered_by: String,
    pub(crate) partitions: std::num::NonZeroU32,
    pub(crate) retention: Retention,
    pub(crate) classification: Classification,
    /// Empty for any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) purposes: Vec<String>,
    /// Contexts besides the owner. Empty for any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) readers: Vec<Name>,
    pub(crate) replay: Vec<ReplayMode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_lag: Option<Lag>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) availability: Option<Percentage>,
    pub(crate) events: Vec<Event>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Avro,
    Json,
}

/// One major version of one type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Event {
    #[serde(rename = "type")]
    pub(crate) name: Name,
    pub(crate) version: Version,
    pub(crate) class: EventClass,
    pub(crate) meaning: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) clarification: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) references: Vec<String>,
    /// The field that is the record's key. With an action, its field; in a revision, the original's.
    pub(crate) key: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) revises: Option<Original>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) action: Option<Action>,
    pub(crate) schema: AvroSchema,
    /// The schemas of this major's earlier minors, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<Minor>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Original {
    #[serde(rename = "type")]
    pub(crate) name: Name,
    pub(crate) major: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Action {
    pub(crate) name: Name,
    pub(crate) meaning: String,
    pub(crate) executor: Context,
    /// The fields of its business key.
    pub(crate) key: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Minor {
    pub(crate) version: Version,
    pub(crate) schema: AvroSchema,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Consumer {
    /// Also its Kafka group, unless it is an intent.
    pub(crate) name: String,
    /// It reads from an archive, and not from Kafka.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) intent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) purpose: Option<String>,
    pub(crate) clearance: Classification,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) authoritative_only: bool,
    pub(crate) reads: Vec<Read>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) whole_products: Vec<WholeProduct>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) foreign_topics: Vec<Name>,
    /// The actions whose gates it feeds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) executes: Vec<Name>,
}

/// One major version that a consumer has a handler or an upcaster for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Read {
    pub(crate) source: String,
    pub(crate) topic: Name,
    #[serde(rename = "type")]
    pub(crate) name: Name,
    pub(crate) version: Version,
    /// The reader's own, which may have fewer fields than the writer's.
    pub(crate) schema: AvroSchema,
}

/// A product of which a consumer takes every event, with no schema of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WholeProduct {
    pub(crate) source: String,
    pub(crate) topic: Name,
}

impl Catalog {
    /// The CloudEvents `source` of one of its products.
    pub(crate) fn source_of(&self, product: &Product) -> String {
        esp_core::__private::source(&self.context.name, &product.name)
    }

    /// Each event, with its product.
    pub(crate) fn events(&self) -> impl Iterator<Item = (&Product, &Event)> {
        let products = self.products.iter();
        products.flat_map(|product| product.events.iter().map(move |event| (product, event)))
    }
}

impl Product {
    /// Its sunset, if that has come. A product takes no events from the start of that day.
    pub(crate) fn retired_on(&self, today: NaiveDate) -> Option<NaiveDate> {
        self.sunset.filter(|sunset| *sunset <= today)
    }
}

impl Event {
    /// What tells it from the other events of its catalog.
    pub(crate) fn identity(&self) -> (&str, u32) {
        (&self.name, self.version.major())
    }
}

impl Consumer {
    /// The products that it reads.
    pub(crate) fn sources(&self) -> BTreeSet<&str> {
        self.subscriptions().map(|(source, _)| source).collect()
    }

    /// The source of each thing that it reads, and the topic on which it looks for that.
    pub(crate) fn subscriptions(&self) -> impl Iterator<Item = (&str, &Name)> {
        let typed = self.reads.iter().map(|it| (it.source.as_str(), &it.topic));
        let whole = self.whole_products.iter();
        typed.chain(whole.map(|it| (it.source.as_str(), &it.topic)))
    }

    pub(crate) fn reads_whole(&self, source: &str) -> bool {
        self.whole_products.iter().any(|it| it.source == source)
    }
}

impl Read {
    /// That of the event which is read.
    pub(crate) fn identity(&self) -> (&str, u32) {
        (&self.name, self.version.major())
    }
}
