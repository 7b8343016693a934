//! Each consumer reads something that exists, that it may read, and that it understands.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;

use crate::estate::Estate;
use crate::finding::listed;
use crate::judge::entry::Entry;
use crate::judge::obstacles::obstacles;
use crate::model::{Consumer, Name, Read};

pub(super) fn findings(estate: &Estate<'_>, today: NaiveDate) -> Vec<Entry> {
    let (mut found, mut sources_by_topic) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (source, stream) in &estate.streams {
        sources_by_topic
            .entry(&stream.product.topic)
            .or_default()
            .push(source.as_str());
    }
    for reader in &estate.readers {
        let (name, consumer) = (reader.to_string(), reader.consumer);
        let obstacles = obstacles(estate, reader, today).into_iter();
        found.extend(obstacles.map(|it| {
            Entry::error(it.rule, &name, it.message)
                .showing(it.evidence)
                .about(it.about)
        }));
        found.extend(deprecations(estate, &name, consumer, today));
        found.extend(
            consumer
                .reads
                .iter()
                .filter_map(|read| other_units(estate, &name, read)),
        );
        found.extend(bypasses(&sources_by_topic, &name, consumer));
    }
    found.extend(shared_groups(estate));
    found
}

/// A sunset that has come is an obstacle. Until then there is time to move.
fn deprecations(
    estate: &Estate<'_>,
    name: &str,
    consumer: &Consumer,
    today: NaiveDate,
) -> Vec<Entry> {
    let deprecated = consumer.sources().into_iter().filter_map(|source| {
        let product = estate.streams.get(source)?.product;
        let advice = product
            .deprecated
            .as_ref()
            .filter(|_| product.retired_on(today).is_none())?;
        let end = product
            .sunset
            .map(|day| format!(" and ends on {day}"))
            .unwrap_or_default();
        let message = format!(
            "it reads {}, which is deprecated{end}: {advice}",
            product.topic
        );
        Some(Entry::error("deprecated-stream", name, message).about(source))
    });
    deprecated.collect()
}

/// A consumer's copy of a declaration decodes just as well after the owner's unit has changed.
fn other_units(estate: &Estate<'_>, name: &str, read: &Read) -> Option<Entry> {
    let event = estate.published(read)?;
    let pairs = read.schema.counterparts(&event.schema).into_iter();
    let evidence = pairs.filter_map(|pair| {
        let (written, wanted) = pair.earlier.unit.zip(pair.later.unit)?;
        (written != wanted).then(|| {
            format!(
                "field `{}` is in {written}, and is read as {wanted}",
                pair.path
            )
        })
    });
    let evidence: Vec<_> = evidence.collect();
    (!evidence.is_empty()).then(|| {
        let message = format!(
            "it reads {} {} in other units than the owner's",
            event.name, event.version
        );
        Entry::error("unit-mismatch", name, message)
            .showing(evidence)
            .about(&event.name)
    })
}

fn bypasses(
    sources_by_topic: &BTreeMap<&Name, Vec<&str>>,
    name: &str,
    consumer: &Consumer,
) -> Vec<Entry> {
    let sources_of = |topic| {
        sources_by_topic
            .get(topic)
            .into_iter()
            .flatten()
            .map(move |source| (source, topic))
    };
    let found = BTreeSet::from_iter(consumer.foreign_topics.iter().flat_map(sources_of)).into_iter().map(|(source, topic)| {
        let message = format!(
            "it reads {topic} as a foreign topic, which skips the contract of {source}: read its events"
        );
        Entry::error("bypassed-contract", name, message).about(topic)
    });
    found.collect()
}

fn shared_groups(estate: &Estate<'_>) -> Vec<Entry> {
    let mut groups: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for reader in estate.kafka_readers() {
        groups
            .entry(&reader.consumer.name)
            .or_default()
            .insert(reader.service);
    }
    let shared = groups
        .into_iter()
        .filter(|(_, services)| services.len() > 1);
    let found = shared.map(|(name, services)| {
        let services = listed(services);
        let message = format!("{services} use this name, and so one Kafka group: each could get only some of the events");
        Entry::error("shared-group", name, message).about(services)
    });
    found.collect()
}
