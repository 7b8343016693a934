//! A compacted topic keeps one record of each subject, so it cannot keep an event in two majors.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::Retention;

use crate::estate::Estate;
use crate::finding::listed;
use crate::judge::entry::Entry;

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let mut majors = BTreeMap::<_, BTreeSet<_>>::new();
    // Only one service publishes an event twice. Two that are on different majors each publish it once.
    for catalog in &estate.catalogs {
        for (product, event) in catalog.events() {
            let mut siblings = product.events.iter();
            if product.retention.0 == Retention::Compacted
                && siblings.any(|it| it.name == event.name && it.identity() != event.identity())
            {
                let published = majors.entry((&event.name, &product.topic)).or_default();
                published.insert(event.version.major());
            }
        }
    }
    let found = majors.into_iter().map(|((name, topic), majors)| {
        let message = format!(
            "it is published in majors {} on the compacted topic {topic}, which keeps only the oldest \
             one's copy: publish one major and have consumers upcast, or give each a product",
            listed(majors)
        );
        Entry::error("compacted-majors", name, message)
    });
    found.collect()
}
