//! A topic is named and shaped by its owner's meaning: not by a consumer, a project or the platform.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::Classification;

use super::{word_among, words};
use crate::estate::{Estate, Reader, Stream};
use crate::finding::listed;
use crate::judge::entry::Entry;
use crate::model::Event;

const GENERIC: &[&str] = &[
    "all",
    "bus",
    "common",
    "data",
    "default",
    "enterprise",
    "event",
    "events",
    "everything",
    "firehose",
    "general",
    "global",
    "hub",
    "main",
    "messages",
    "misc",
    "shared",
    "stream",
    "topic",
];
const TEMPORARY: &[&str] = &["bak", "poc", "scratch", "temp", "tmp", "wip"];

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let mut readers = BTreeMap::<_, Vec<_>>::new();
    for reader in &estate.readers {
        for source in reader.consumer.sources() {
            readers.entry(source).or_default().push(reader);
        }
    }
    let upstream =
        BTreeSet::from_iter(estate.streams.values().flat_map(|it| it.product.upstream()));
    let foreign = BTreeSet::from_iter(
        estate
            .readers
            .iter()
            .flat_map(|it| &it.consumer.foreign_topics),
    );
    let found = estate.streams.iter().flat_map(|(source, stream)| {
        let readers = readers.get(source.as_str()).map_or(&[][..], Vec::as_slice);
        let is_read = !readers.is_empty()
            || upstream.contains(source.as_str())
            || foreign.contains(&stream.product.topic);
        [
            coupling(stream, readers),
            catch_all(stream),
            temporary(stream),
            unread(stream).filter(|_| !is_read),
        ]
    });
    found.flatten().collect()
}

fn coupling(stream: &Stream<'_>, readers: &[&Reader<'_>]) -> Option<Entry> {
    // Proposals and rulings are addressed to an executor by their nature.
    if stream.events().any(|event| event.action.is_some()) {
        return None;
    }
    let (product, topic) = (stream.product, &stream.product.topic);
    let readers = readers
        .iter()
        .filter(|it| it.context.name != stream.owner.name);
    let readers: Vec<_> = readers.collect();
    let names = (readers.iter())
        .flat_map(|it| [&*it.context.name, &**it.service, &it.consumer.name])
        .chain(product.readers.iter().map(|name| &**name));
    let is_addressed = |name: &&String| {
        ["to", "for"]
            .iter()
            .any(|to| mentions(topic, &format!("{to} {name}")))
    };
    if let Some(name) = names.clone().find(is_addressed) {
        let message = format!("it is addressed to its consumer {name}: name it for what happened");
        return Some(Entry::error("consumer-coupling", topic, message));
    }
    let contexts: BTreeSet<_> = readers.iter().map(|it| &it.context.name).collect();
    // A consumer is often named after what it reads, so only a context's name tells anything.
    if let [only] = Vec::from_iter(contexts).as_slice()
        && mentions(topic, only)
        && !mentions(&stream.owner.name, only)
    {
        let message = format!("it is named after {only}, the one context that reads it");
        return Some(Entry::note("consumer-coupling", topic, message));
    }
    match product.readers.as_slice() {
        [only] if product.classification < Classification::Confidential => {
            let message = format!(
                "only {only} may read it, though it is {}: is it a point-to-point interface?",
                product.classification
            );
            Some(Entry::note("consumer-coupling", topic, message))
        }
        _ => None,
    }
}

/// Whether the words of `part` stand together in `name`.
fn mentions(name: &str, part: &str) -> bool {
    let part = words(part);
    !part.is_empty() && words(name).windows(part.len()).any(|it| it == part)
}

fn catch_all(stream: &Stream<'_>) -> Option<Entry> {
    let topic = &stream.product.topic;
    let is_version = |word: &str| {
        word.trim_start_matches('v')
            .chars()
            .all(|c| c.is_ascii_digit())
    };
    let is_empty = |word: &String| GENERIC.contains(&word.as_str()) || is_version(word);
    if words(topic).iter().all(is_empty) && !mentions(topic, &stream.owner.name) {
        let message =
            "its name says nothing of what it carries: give each product a topic of its own";
        return Some(Entry::error("catch-all", topic, message));
    }
    if let Some(event) = stream.events().find(|event| is_wrapper(event)) {
        let message = format!(
            "{} wraps an opaque payload of any type, which no contract covers",
            event.name
        );
        return Some(Entry::note("catch-all", topic, message));
    }
    let own = stream.events().filter(|event| event.action.is_none());
    let keys: BTreeSet<_> = own.map(|event| &event.key).collect();
    (keys.len() > 3).then(|| {
        let (scope, keys) = (&stream.product.ordered_by, listed(keys));
        let message = format!("it is ordered by {scope}, but its events are keyed by {keys}");
        Entry::note("catch-all", topic, message)
    })
}

fn is_wrapper(event: &Event) -> bool {
    let has = |names: &[&str]| {
        let mut fields = event.schema.outline();
        fields
            .any(|(name, kind)| names.contains(&name) && matches!(kind, "string" | "bytes" | "map"))
    };
    has(&["payload", "data", "body"]) && has(&["type", "event_type", "eventType"])
}

fn temporary(stream: &Stream<'_>) -> Option<Entry> {
    let topic = &stream.product.topic;
    let word = word_among(topic, TEMPORARY)?;
    let message = format!("`{word}` in its name suggests that it has no lasting purpose");
    Some(Entry::note("temporary-topic", topic, message))
}

/// Only a note: its readers may have no catalog.
fn unread(stream: &Stream<'_>) -> Option<Entry> {
    let product = stream.product;
    product
        .deprecated
        .is_none()
        .then(|| Entry::note("unread", &product.topic, "no catalog reads it"))
}
