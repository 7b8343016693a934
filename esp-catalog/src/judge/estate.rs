//! Many catalogs, seen as one set of streams.

use std::collections::BTreeMap;

use chrono::NaiveDate;

use crate::model::{Catalog, Consumer, Context, Event, Product, Read};

pub(super) struct Estate<'a> {
    pub(super) catalogs: Vec<&'a Catalog>,
    /// By source.
    pub(super) streams: BTreeMap<String, Stream<'a>>,
}

/// A product, with the events that any service of its owner publishes to it.
pub(super) struct Stream<'a> {
    pub(super) owner: &'a Context,
    pub(super) product: &'a Product,
    pub(super) events: Vec<&'a Event>,
}

impl<'a> Estate<'a> {
    /// Where catalogs disagree, the first is believed.
    pub(super) fn of(catalogs: impl IntoIterator<Item = &'a Catalog>) -> Self {
        let mut estate = Self {
            catalogs: Vec::new(),
            streams: BTreeMap::new(),
        };
        for catalog in catalogs {
            // Overlapping globs name a file twice.
            if !estate.catalogs.contains(&catalog) {
                estate.add(catalog);
            }
        }
        estate
    }

    fn add(&mut self, catalog: &'a Catalog) {
        self.catalogs.push(catalog);
        for product in &catalog.products {
            let stream = self.streams.entry(catalog.source_of(product));
            let stream = stream.or_insert_with(|| Stream {
                owner: &catalog.context,
                product,
                events: Vec::new(),
            });
            for event in &product.events {
                if stream
                    .events
                    .iter()
                    .all(|it| it.identity() != event.identity())
                {
                    stream.events.push(event);
                }
            }
        }
    }

    /// Each consumer, with the catalog of its service.
    pub(super) fn consumers(&self) -> impl Iterator<Item = (&'a Catalog, &'a Consumer)> {
        let catalogs = self.catalogs.iter().copied();
        catalogs.flat_map(|catalog| catalog.consumers.iter().map(move |it| (catalog, it)))
    }

    pub(super) fn readers_of(
        &self,
        source: &str,
    ) -> impl Iterator<Item = (&'a Catalog, &'a Consumer)> {
        self.consumers()
            .filter(move |(_, consumer)| consumer.reads.iter().any(|it| it.source == source))
    }

    /// The owner's declaration of what a consumer reads.
    pub(super) fn published(&self, read: &Read) -> Option<&'a Event> {
        let mut events = self.streams.get(&read.source)?.events.iter().copied();
        events.find(|event| event.identity() == identity_of(read))
    }
}

/// What [`Event::identity`] is for the event that is read.
pub(super) fn identity_of(read: &Read) -> (&str, u32) {
    (&read.name, read.version.major())
}

pub(super) fn events_of(catalog: &Catalog) -> impl Iterator<Item = (&Product, &Event)> {
    let products = catalog.products.iter();
    products.flat_map(|product| product.events.iter().map(move |event| (product, event)))
}

/// What a report calls a consumer.
pub(super) fn name_of(catalog: &Catalog, consumer: &Consumer) -> String {
    format!("{}/{}", catalog.service, consumer.name)
}

/// Its sunset, if that has come. A product takes no events from the start of that day.
pub(super) fn retired_on(product: &Product, today: NaiveDate) -> Option<NaiveDate> {
    product.sunset.filter(|sunset| *sunset <= today)
}
