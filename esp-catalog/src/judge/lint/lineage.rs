//! A product's lineage leads to events that exist, and it keeps to what that lineage asks of it.
//!
//! The compiler holds a Rust product to its sources as they were when it was built. This holds
//! every product to them as they are now.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::Authority;

use crate::estate::{Estate, Stream};
use crate::finding::listed;
use crate::judge::entry::Entry;
use crate::model::Product;

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let (mut found, suspects) = (Vec::new(), on_or_below_a_circle(estate));
    for stream in estate.streams.values() {
        found.extend(standing(stream.product));
        for source in stream.product.upstream() {
            found.extend(against_source(estate, stream.product, source));
        }
        found.extend(republished(stream));
        if suspects.contains_key(stream.source.as_str()) {
            found.extend(circular(estate, stream));
        }
    }
    found
}

fn standing(product: &Product) -> Option<Entry> {
    let (claimed, implied) = (product.authority, product.implied_authority());
    let (origins, key) = match (implied, claimed) {
        (Authority::Derived, _) | (Authority::Authoritative, Authority::Derived) => {
            (listed(product.upstream()), "derivation.from")
        }
        _ => (listed(&product.translated_from), "translated_from"),
    };
    if origins.is_empty() && claimed != Authority::Authoritative {
        let message = format!("it is {claimed}, and does not say from what: fill in `{key}`");
        return Some(Entry::error("missing-lineage", &product.topic, message));
    }
    (claimed != implied).then(|| {
        let message = format!("it is {implied} from {origins}, and claims to be {claimed}");
        Entry::error("false-authority", &product.topic, message)
    })
}

fn against_source(estate: &Estate<'_>, product: &Product, source: &str) -> Vec<Entry> {
    let orphan = |what: &dyn std::fmt::Display| {
        let message = format!("it is derived from {what}, which no catalog publishes");
        Entry::error("orphan-lineage", &product.topic, message).about(what)
    };
    let Some(stream) = estate.streams.get(source) else {
        return vec![orphan(&source)];
    };
    let taken = (product.source_events().iter()).filter(|it| it.source == source);
    let unpublished = taken.filter(|taken| stream.events().all(|it| it.name != taken.name));
    let (own, held) = (product.classification, stream.product.classification);
    let declassified = (own < held).then(|| {
        let message = format!("it is {own}, and its source {source} is {held}");
        Entry::error("declassified", &product.topic, message).about(format!("{source}:{held}"))
    });
    let orphans = unpublished.map(|event| orphan(event));
    orphans.chain(declassified).collect()
}

fn republished(stream: &Stream<'_>) -> Vec<Entry> {
    let product = stream.product;
    let mut taken = Vec::from_iter(product.source_events());
    taken.retain(|taken| (stream.events()).any(|it| it.name.eq_ignore_ascii_case(&taken.name)));
    let found = taken.into_iter().map(|taken| {
        let message = format!(
            "it publishes {}, which it is derived from, so its events pose as those of {}",
            taken.name, taken.source
        );
        Entry::error("republished-type", &product.topic, message).about(taken)
    });
    found.collect()
}

/// What is left once the products with no source, and then those that are derived only from them, are taken away.
/// That is nothing in a sound estate, which so needs no walk up from each product.
fn on_or_below_a_circle<'a>(estate: &'a Estate<'_>) -> BTreeMap<&'a str, usize> {
    let (mut sources_left, mut derived) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (source, stream) in &estate.streams {
        for upstream in stream
            .product
            .upstream()
            .into_iter()
            .filter(|it| estate.streams.contains_key(*it))
        {
            *sources_left.entry(source.as_str()).or_default() += 1;
            derived.entry(upstream).or_default().push(source.as_str());
        }
    }
    let mut free = Vec::from_iter(
        derived
            .keys()
            .copied()
            .filter(|it| !sources_left.contains_key(it)),
    );
    while let Some(source) = free.pop() {
        sources_left.remove(source);
        for &below in derived.get(source).into_iter().flatten() {
            if *sources_left
                .entry(below)
                .and_modify(|left| *left -= 1)
                .or_default()
                == 0
            {
                free.push(below);
            }
        }
    }
    sources_left
}

fn circular(estate: &Estate<'_>, stream: &Stream<'_>) -> Option<Entry> {
    let leads_back = |source: &&str| ancestry(estate, source).contains(stream.source.as_str());
    let through = stream.product.upstream().into_iter().find(leads_back)?;
    let message = format!("it is derived from itself, by way of {through}");
    Some(Entry::error(
        "circular-lineage",
        &stream.product.topic,
        message,
    ))
}

/// A source, and all that it is derived from at any remove.
fn ancestry<'a>(estate: &Estate<'a>, source: &'a str) -> BTreeSet<&'a str> {
    let (mut seen, mut waiting) = (BTreeSet::new(), vec![source]);
    while let Some(source) = waiting.pop() {
        if seen.insert(source)
            && let Some(stream) = estate.streams.get(source)
        {
            waiting.extend(stream.product.upstream());
        }
    }
    seen
}
