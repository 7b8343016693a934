//! The catalogs of many services, merged, under the names that one cluster gives their topics.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::registry::Registration;
use esp_core::{Deployment, Error, ErrorKind};

use crate::Catalog;
use crate::model::{Consumer, Context, Format, Name, Product};

/// Every topic, writer and reader that some catalogs declare.
#[derive(Debug, Default)]
pub struct Estate {
    /// By the cluster's name for the topic.
    pub(super) streams: BTreeMap<String, Stream>,
    pub(super) readers: Vec<Reader>,
    declared_topics: BTreeSet<String>,
}

/// A product, which several services of its owner may publish.
#[derive(Debug)]
pub(super) struct Stream {
    pub(super) source: String,
    pub(super) owner: Context,
    pub(super) services: BTreeSet<Name>,
    /// With the events of all those services, oldest version first.
    pub(super) product: Product,
}

#[derive(Debug)]
pub(super) struct Reader {
    pub(super) service: Name,
    pub(super) context: Name,
    pub(super) consumer: Consumer,
    /// The source that it expects on each topic. On a foreign topic it expects none.
    pub(super) topics: BTreeMap<String, Option<String>>,
}

impl Estate {
    /// Merges catalogs, mapping their topics as `deployment` does.
    ///
    /// # Errors
    ///
    /// If two products claim one topic, two services disagree on a product's terms, or a mapped
    /// name is not one that Kafka takes.
    pub fn new(catalogs: &[Catalog], deployment: &Deployment) -> Result<Self, Error> {
        let mut estate = Self::default();
        for catalog in catalogs {
            for product in &catalog.products {
                let topic = estate.map(&product.topic, deployment)?;
                estate.add_product(topic, catalog, product)?;
            }
            for consumer in &catalog.consumers {
                estate.add_consumer(catalog, consumer, deployment)?;
            }
        }
        Ok(estate)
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
        avro.flat_map(|(topic, Stream { product, .. })| {
            product.events.iter().map(|event| {
                let (name, major) = event.identity();
                Registration::new(topic, name, major, &event.schema, product.compatibility)
            })
        })
    }

    fn map(&mut self, declared: &str, deployment: &Deployment) -> Result<String, Error> {
        self.declared_topics.insert(declared.to_owned());
        Ok(deployment.topic(declared)?.to_string())
    }

    fn add_product(
        &mut self,
        topic: String,
        catalog: &Catalog,
        product: &Product,
    ) -> Result<(), Error> {
        let (source, service) = (catalog.source_of(product), &catalog.service);
        let stream = self.streams.entry(topic.clone()).or_insert_with(|| Stream {
            source: source.clone(),
            owner: catalog.context.clone(),
            services: BTreeSet::new(),
            product: product.clone(),
        });
        let first = stream.services.first().unwrap_or(service);
        let refuse = |message| Err(Error::new(ErrorKind::Config, message));
        if stream.source != source {
            return refuse(format!(
                "the topic {topic} is claimed by {} (service {first}) and by {source} (service \
                 {service}): a topic has one owner and one product",
                stream.source
            ));
        }
        if let Some(term) = disputed_term(&stream.product, product) {
            return refuse(format!(
                "the services {first} and {service} disagree on the `{term}` of {source}"
            ));
        }
        stream.services.insert(service.clone());
        let events = &mut stream.product.events;
        for event in &product.events {
            let mut known = events.iter();
            if !known.any(|it| it.identity() == event.identity() && it.schema == event.schema) {
                events.push(event.clone());
            }
        }
        // A registry judges each schema against those before it.
        events.sort_by(|a, b| (&a.name, a.version).cmp(&(&b.name, b.version)));
        Ok(())
    }

    fn add_consumer(
        &mut self,
        catalog: &Catalog,
        consumer: &Consumer,
        deployment: &Deployment,
    ) -> Result<(), Error> {
        let foreign = consumer.foreign_topics.iter().map(|topic| (topic, None));
        let governed = (consumer.reads.iter()).map(|it| (&it.topic, Some(it.source.clone())));
        let mut topics = BTreeMap::new();
        for (topic, source) in foreign.chain(governed) {
            topics.insert(self.map(topic, deployment)?, source);
        }
        self.readers.push(Reader {
            service: catalog.service.clone(),
            context: catalog.context.name.clone(),
            consumer: consumer.clone(),
            topics,
        });
        Ok(())
    }
}

impl Reader {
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
