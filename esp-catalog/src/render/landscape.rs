//! Several catalogs seen as one.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Catalog, Consumer, Context, Event, Name, Product};

pub(super) struct Landscape<'a> {
    /// By source.
    pub(super) products: BTreeMap<String, Listing<'a>>,
    pub(super) readers: Vec<Reader<'a>>,
}

/// A product, to which several services of its owner may publish.
pub(super) struct Listing<'a> {
    pub(super) source: String,
    pub(super) owner: &'a Context,
    /// As the first catalog that lists it has it.
    pub(super) product: &'a Product,
    pub(super) services: BTreeSet<&'a Name>,
    events: BTreeMap<(&'a str, u32), &'a Event>,
}

/// A consumer, and where it runs.
pub(super) struct Reader<'a> {
    pub(super) context: &'a Context,
    pub(super) service: &'a Name,
    pub(super) consumer: &'a Consumer,
}

impl<'a> Landscape<'a> {
    pub(super) fn of(catalogs: &'a [Catalog]) -> Self {
        let (mut products, mut readers) = (BTreeMap::new(), BTreeMap::new());
        for catalog in catalogs {
            let (context, service) = (&catalog.context, &catalog.service);
            for product in &catalog.products {
                let source = catalog.source_of(product);
                let listing = products.entry(source.clone()).or_insert(Listing {
                    source,
                    owner: context,
                    product,
                    services: BTreeSet::new(),
                    events: BTreeMap::new(),
                });
                listing.add(service, product);
            }
            for consumer in &catalog.consumers {
                let reader = Reader {
                    context,
                    service,
                    consumer,
                };
                readers.insert((&context.name, service, &consumer.name), reader);
            }
        }
        let readers = readers.into_values().collect();
        Self { products, readers }
    }

    pub(super) fn readers_of(&self, source: &str) -> impl Iterator<Item = &Reader<'a>> {
        let readers = self.readers.iter();
        readers.filter(move |reader| reader.sources().contains(source))
    }
}

impl<'a> Listing<'a> {
    fn add(&mut self, service: &'a Name, product: &'a Product) {
        self.services.insert(service);
        for event in &product.events {
            let newest = self.events.entry(event.identity()).or_insert(event);
            if newest.version < event.version {
                *newest = event;
            }
        }
    }

    /// The newest minor of each major.
    pub(super) fn events(&self) -> impl Iterator<Item = &'a Event> {
        self.events.values().copied()
    }
}

impl<'a> Reader<'a> {
    pub(super) fn sources(&self) -> BTreeSet<&'a str> {
        let reads = self.consumer.reads.iter();
        reads.map(|read| read.source.as_str()).collect()
    }
}
