//! Many catalogs, seen as one set of streams and their readers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::model::{Catalog, Consumer, Context, Event, Name, Product, Read};

#[derive(Default)]
pub(crate) struct Estate<'a> {
    pub(crate) catalogs: Vec<&'a Catalog>,
    /// By source.
    pub(crate) streams: BTreeMap<String, Stream<'a>>,
    /// In the order of their catalogs.
    pub(crate) readers: Vec<Reader<'a>>,
}

/// A product, to which several services of its owner may publish.
pub(crate) struct Stream<'a> {
    pub(crate) source: String,
    pub(crate) owner: &'a Context,
    /// As the first catalog that lists it has it.
    pub(crate) product: &'a Product,
    /// Each catalog that lists it, and how.
    pub(crate) declarations: Vec<(&'a Catalog, &'a Product)>,
}

/// A consumer, and where it runs. It displays as reports name it.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) context: &'a Context,
    pub(crate) service: &'a Name,
    pub(crate) consumer: &'a Consumer,
}

impl<'a> Estate<'a> {
    /// Where catalogs disagree, the first is believed.
    pub(crate) fn of(catalogs: impl IntoIterator<Item = &'a Catalog>) -> Self {
        let (mut estate, mut by_service) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for catalog in catalogs {
            // Overlapping globs name a file twice.
            let earlier = by_service
                .entry((&catalog.service, &catalog.context.name))
                .or_default();
            if !earlier.contains(&catalog) {
                earlier.push(catalog);
                estate.add(catalog);
            }
        }
        estate
    }

    fn add(&mut self, catalog: &'a Catalog) {
        self.catalogs.push(catalog);
        for product in &catalog.products {
            let source = catalog.source_of(product);
            let stream = self.streams.entry(source.clone()).or_insert(Stream {
                source,
                owner: &catalog.context,
                product,
                declarations: Vec::new(),
            });
            stream.declarations.push((catalog, product));
        }
        (self.readers).extend(catalog.consumers.iter().map(|consumer| Reader {
            context: &catalog.context,
            service: &catalog.service,
            consumer,
        }));
    }

    /// All but the intents, which read an archive.
    pub(crate) fn kafka_readers(&self) -> impl Iterator<Item = &Reader<'a>> {
        self.readers.iter().filter(|reader| !reader.consumer.intent)
    }

    pub(crate) fn readers_of(&self, source: &str) -> impl Iterator<Item = &Reader<'a>> {
        let readers = self.readers.iter();
        readers.filter(move |reader| reader.consumer.sources().contains(source))
    }

    /// The owner's declaration of what a consumer reads.
    pub(crate) fn published(&self, read: &Read) -> Option<&'a Event> {
        let mut events = self.streams.get(&read.source)?.declared_events();
        events.find(|event| event.identity() == read.identity())
    }
}

impl<'a> Stream<'a> {
    pub(crate) fn services(&self) -> BTreeSet<&'a Name> {
        let catalogs = self.declarations.iter();
        catalogs.map(|(catalog, _)| &catalog.service).collect()
    }

    /// Every service's events. During a rollout, a major may come in several minors.
    pub(crate) fn declared_events(&self) -> impl Iterator<Item = &'a Event> {
        (self.declarations.iter()).flat_map(|(_, product)| &product.events)
    }

    /// Each major, as the first catalog that lists it has it.
    pub(crate) fn events(&self) -> impl Iterator<Item = &'a Event> {
        let mut seen = BTreeSet::new();
        (self.declared_events()).filter(move |event| seen.insert(event.identity()))
    }

    /// The newest minor of each major, in order of type.
    pub(crate) fn newest_events(&self) -> impl Iterator<Item = &'a Event> {
        let mut majors = BTreeMap::new();
        for event in self.declared_events() {
            let newest = majors.entry(event.identity()).or_insert(event);
            if newest.version < event.version {
                *newest = event;
            }
        }
        majors.into_values()
    }
}

impl fmt::Display for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.service, self.consumer.name)
    }
}
