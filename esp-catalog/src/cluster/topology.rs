//! An estate, under the names that one cluster gives their topics.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::registry::Registration;
use esp_core::{Deployment, Error, ErrorKind, EventClass};

use crate::Catalog;
use crate::estate::{Estate, Reader, Stream};
use crate::finding::listed;
use crate::model::{Consumer, Context, Event, Format, Name, Product};

/// Every topic, writer and reader that some catalogs declare.
#[derive(Debug, Default)]
pub struct Topology {
    /// By the cluster's name for the topic.
    pub(super) streams: BTreeMap<String, Topic>,
    /// Each copy of a product's topic from another cluster, and that product's own topic here.
    pub(super) replicas: BTreeMap<String, String>,
    pub(super) readers: Vec<Subscriber>,
    declared_topics: BTreeSet<String>,
}

/// A product, as all the services that publish it have it.
#[derive(Debug)]
pub(super) struct Topic {
    pub(super) source: String,
    pub(super) owner: Context,
    pub(super) services: BTreeSet<Name>,
    /// Those of them that publish the outcomes of a gate here.
    pub(super) executors: BTreeSet<Name>,
    /// With the events of all those services, oldest version first.
    pub(super) product: Product,
}

#[derive(Debug)]
pub(super) struct Subscriber {
    pub(super) service: Name,
    pub(super) context: Name,
    pub(super) consumer: Consumer,
    /// The source that it expects on each topic. On a foreign topic it expects none.
    pub(super) topics: BTreeMap<String, Option<String>>,
}

impl Topology {
    /// Merges catalogs, with the topic names and the replicas of `deployment`.
    ///
    /// # Errors
    ///
    /// If two products claim one topic, two services disagree on a product's terms, or a mapped
    /// name is not one that Kafka takes.
    pub fn new(catalogs: &[Catalog], deployment: &Deployment) -> Result<Self, Error> {
        let (estate, mut topology) = (Estate::of(catalogs), Self::default());
        for stream in estate.streams.values().flat_map(by_topic) {
            topology.add_stream(&stream, deployment)?;
        }
        for reader in estate.kafka_readers() {
            topology.add_reader(reader, deployment)?;
        }
        Ok(topology)
    }

    /// Whether a catalog publishes or reads a topic that its code calls `declared`.
    pub fn declares(&self, declared: &str) -> bool {
        self.declared_topics.contains(declared)
    }

    /// The products' topics.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.streams.keys().map(String::as_str)
    }

    /// What the products' producers register when they start.
    pub fn schemas(&self) -> impl Iterator<Item = Registration<'_>> {
        let avro = (self.streams.iter()).filter(|(_, it)| it.product.format == Format::Avro);
        avro.flat_map(|(topic, Topic { product, .. })| {
            product.events.iter().map(|event| {
                let (name, major) = event.identity();
                Registration::new(topic, name, major, &event.schema, product.compatibility)
            })
        })
    }

    /// The product whose events a topic holds, as its own or as a replica.
    pub(super) fn product_on(&self, topic: &str) -> Option<&Topic> {
        let own = self.replicas.get(topic).map_or(topic, String::as_str);
        self.streams.get(own)
    }

    fn map(&mut self, declared: &str, deployment: &Deployment) -> Result<String, Error> {
        self.declared_topics.insert(declared.to_owned());
        Ok(deployment.topic(declared)?.to_string())
    }

    fn add_stream(&mut self, stream: &Stream<'_>, deployment: &Deployment) -> Result<(), Error> {
        let (name, topic) = (
            self.map(&stream.product.topic, deployment)?,
            Topic::of(stream)?,
        );
        let replicas = deployment.replicas(&stream.product.topic)?;
        // A product that is only mirrored here is renamed to its replica.
        let replicas = (replicas.iter().map(ToString::to_string)).filter(|it| *it != name);
        for claimed in replicas.chain([name.clone()]) {
            if let Some(rival) = self.product_on(&claimed) {
                return Err(contested(&claimed, rival, &topic));
            }
            if claimed != name {
                self.replicas.insert(claimed, name.clone());
            }
        }
        self.streams.insert(name, topic);
        Ok(())
    }

    fn add_reader(&mut self, reader: &Reader<'_>, deployment: &Deployment) -> Result<(), Error> {
        let consumer = reader.consumer;
        let mut topics = BTreeMap::new();
        for topic in &consumer.foreign_topics {
            topics.insert(self.map(topic, deployment)?, None);
        }
        for (source, topic) in consumer.subscriptions() {
            let replicas = deployment.replicas(topic)?;
            let replicas = replicas.iter().map(ToString::to_string);
            for name in replicas.chain([self.map(topic, deployment)?]) {
                topics.insert(name, Some(source.to_owned()));
            }
        }
        self.readers.push(Subscriber {
            service: reader.service.clone(),
            context: reader.context.name.clone(),
            consumer: consumer.clone(),
            topics,
        });
        Ok(())
    }
}

impl Topic {
    fn of(stream: &Stream<'_>) -> Result<Self, Error> {
        for pair in stream.declarations.windows(2) {
            if let [(one, a), (other, b)] = pair
                && let Some(term) = disputed_term(a, b)
            {
                let message = format!(
                    "the services {} and {} disagree on the `{term}` of {}",
                    one.service, other.service, stream.source
                );
                return Err(Error::new(ErrorKind::Config, message));
            }
        }
        let mut events: Vec<Event> = Vec::new();
        for event in stream.declared_events() {
            let mut known = events.iter();
            if !known.any(|it| it.identity() == event.identity() && it.schema == event.schema) {
                events.push(event.clone());
            }
        }
        // A registry judges each schema against those before it.
        events.sort_by(|a, b| (&a.name, a.version).cmp(&(&b.name, b.version)));
        let executors = stream.declarations.iter().filter(|(_, product)| {
            (product.events.iter()).any(|event| event.class == EventClass::ExecutionOutcome)
        });
        Ok(Self {
            executors: executors.map(|(it, _)| it.service.clone()).collect(),
            source: stream.source.clone(),
            owner: stream.owner.clone(),
            services: stream.services().into_iter().cloned().collect(),
            product: Product {
                events,
                ..stream.product.clone()
            },
        })
    }
}

/// A product that is moving is on two topics, each with the services that still or already use it.
fn by_topic<'a>(stream: &Stream<'a>) -> Vec<Stream<'a>> {
    let mut parts = BTreeMap::new();
    for &(catalog, product) in &stream.declarations {
        let part = parts.entry(&product.topic).or_insert_with(|| Stream {
            source: stream.source.clone(),
            owner: stream.owner,
            product,
            declarations: Vec::new(),
        });
        part.declarations.push((catalog, product));
    }
    parts.into_values().collect()
}

fn contested(name: &str, one: &Topic, other: &Topic) -> Error {
    let [one, other] =
        [one, other].map(|it| format!("{} (of {})", it.source, listed(&it.services)));
    let message = format!(
        "the topic {name} is claimed by {one} and by {other}: a topic has one owner and one product"
    );
    Error::new(ErrorKind::Config, message)
}

impl Subscriber {
    pub(super) fn title(&self) -> String {
        format!("the consumer {:?} of {}", self.consumer.name, self.service)
    }
}

/// Only the terms that decide something on a cluster. Prose may differ during a rollout.
fn disputed_term(a: &Product, b: &Product) -> Option<&'static str> {
    let agreed = [
        ("partitions", a.partitions == b.partitions),
        ("retention", a.retention == b.retention),
        ("format", a.format == b.format),
        ("compatibility", a.compatibility == b.compatibility),
        ("authority", a.authority == b.authority),
        ("signed", a.signed == b.signed),
        ("classification", a.classification == b.classification),
        ("purposes", a.purposes == b.purposes),
        ("readers", a.readers == b.readers),
    ];
    agreed
        .into_iter()
        .find_map(|(term, agree)| (!agree).then_some(term))
}
