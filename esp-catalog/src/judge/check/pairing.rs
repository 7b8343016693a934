//! Which product and event of the new catalog follows which of the old, and which have gone.

use chrono::NaiveDate;

use super::change::{Both, Change, Needs, Succession};
use super::semantic::fresh;
use crate::estate::Estate;
use crate::finding::listed;
use crate::model::{Catalog, Event, Product};

pub(super) struct Pairing<'a> {
    pub(super) old: &'a Catalog,
    pub(super) new: &'a Catalog,
    pub(super) today: NaiveDate,
}

impl<'a> Pairing<'a> {
    /// A product's name is usually its topic, so a move can change both. Its types then tell it.
    pub(super) fn successor(&self, old: &Product) -> Option<&'a Product> {
        let named = self.new.products.iter().find(|new| new.name == old.name);
        if named.is_some() || old.retired_on(self.today).is_some() {
            return named;
        }
        let is_added = |new: &&Product| self.old.products.iter().all(|it| it.name != new.name);
        let added = || self.new.products.iter().filter(is_added);
        let carries = |event: &Event| old.events.iter().any(|it| it.name == event.name);
        (added().find(|new| new.topic == old.topic))
            .or_else(|| added().find(|new| new.events.iter().any(carries)))
    }

    pub(super) fn follows(&self, products: &Both<'_, Product>) -> bool {
        (self.successor(products.old)).is_some_and(|it| it.name == products.new.name)
    }

    /// Pairs an event with the same major of its type or, failing that, the nearest below.
    pub(super) fn succession(
        &self,
        product: &'a Product,
        new: &'a Event,
    ) -> Option<Succession<'a>> {
        let is_over =
            |it: &Product| it.retired_on(self.today).is_some() && self.successor(it).is_none();
        let (old_product, old) = self
            .old
            .events()
            .filter(|(_, old)| old.name == new.name && old.version.major() <= new.version.major())
            .filter(|(product, _)| !is_over(product))
            .max_by_key(|(_, old)| old.version)?;
        let clarification = fresh(&old.clarification, &new.clarification);
        Some(Succession {
            old,
            new,
            products: Both {
                old: old_product,
                new: product,
            },
            clarification: clarification.or_else(|| self.clarification_of_original(new)),
        })
    }

    /// A revision's schema holds its original's, so the original's clarification covers both.
    fn clarification_of_original(&self, revision: &Event) -> Option<&'a str> {
        let original = revision.revises.as_ref()?;
        let identity = (original.name.as_str(), original.major);
        let (old, new) = (find(self.old, identity)?, find(self.new, identity)?);
        fresh(&old.clarification, &new.clarification)
    }

    pub(super) fn removal_of_product(&self, product: &Product) -> Change {
        match product.retired_on(self.today) {
            Some(sunset) => Change::note(
                "product-retired",
                format!("it was removed after its sunset on {sunset}"),
            ),
            None => {
                let what =
                    "the product was removed: give it a `sunset`, and remove it after that day";
                Change::new("product-removed", Needs::acceptance(""), what)
            }
        }
    }

    /// `None` if it is still published, or went with its product.
    pub(super) fn removal_of_event(
        &self,
        (product, event): (&Product, &Event),
        known: &Estate<'_>,
    ) -> Option<Change> {
        if find(self.new, event.identity()).is_some() || self.successor(product).is_none() {
            return None;
        }
        if let Some(sunset) = product.retired_on(self.today) {
            let what = format!("it was removed after its product's sunset on {sunset}");
            return Some(Change::note("event-retired", what));
        }
        let is_superseded = self
            .new
            .events()
            .any(|(_, new)| new.name == event.name && new.version.major() > event.version.major());
        if !is_superseded {
            let what = "it is no longer published, and no later major takes its place";
            return Some(Change::new("event-removed", Needs::acceptance(""), what));
        }
        let waiting = self.still_needing(&self.old.source_of(product), event, known);
        Some(if waiting.is_empty() {
            Change::note(
                "major-retired",
                "it is superseded, and no known consumer needs it",
            )
        } else {
            let what = format!(
                "it is still needed by {}: publish it with `also_as`",
                listed(waiting)
            );
            Change::new("major-removed", Needs::acceptance(""), what)
        })
    }

    /// The consumers that read this major, and none that is still published.
    fn still_needing(&self, source: &str, event: &Event, known: &Estate<'_>) -> Vec<String> {
        let waiting = known.readers.iter().filter(|reader| {
            let reads = reader.consumer.reads.iter();
            let reads = reads.filter(|read| read.source == source && read.name == event.name);
            reads
                .clone()
                .any(|read| read.identity() == event.identity())
                && reads
                    .clone()
                    .all(|read| find(self.new, read.identity()).is_none())
        });
        waiting.map(ToString::to_string).collect()
    }
}

pub(super) fn find<'a>(catalog: &'a Catalog, identity: (&str, u32)) -> Option<&'a Event> {
    let mut events = catalog.events().map(|(_, event)| event);
    events.find(|event| event.identity() == identity)
}
