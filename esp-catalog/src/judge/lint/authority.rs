//! What is computed or copied from others' events says so.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::Authority;

use crate::Severity;
use crate::estate::Estate;
use crate::finding::listed;
use crate::judge::entry::Entry;
use crate::model::{Catalog, Event, Name, Product};

/// Honest events about one thing often share three fields: its id, a party and an amount.
const FIELDS_OF_A_COPY: usize = 4;

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let mut found = Vec::new();
    let mut contexts: BTreeMap<&Name, Vec<Option<&Name>>> = BTreeMap::new();
    for catalog in &estate.catalogs {
        let inputs = inputs(estate, catalog);
        for (product, event) in catalog.events() {
            let copied = copied(event, &inputs);
            contexts
                .entry(&catalog.context.name)
                .or_default()
                .push(copied.map(|it| it.owner));
            if claims_authority(product) {
                let posing = copied.map(|input| posing(catalog, event, input));
                found.extend(posing.or_else(|| mixture(event, &inputs)));
            }
        }
    }
    found.extend(
        contexts
            .into_iter()
            .filter_map(|(name, copies)| republisher(name, copies)),
    );
    found
}

/// With lineage, the claim is reported for the whole product.
fn claims_authority(product: &Product) -> bool {
    product.authority == Authority::Authoritative
        && product.implied_authority() == product.authority
}

/// The names and kinds of an event's top-level fields.
type Shape<'a> = BTreeSet<(&'a str, &'static str)>;

/// Another context's event that a service reads.
struct Input<'a> {
    owner: &'a Name,
    event: &'a Event,
    shape: Shape<'a>,
}

/// Events whose content the library defines all look alike, so they are given no shape.
fn shape(event: &Event) -> Shape<'_> {
    let is_own = event.action.is_none() && event.revises.is_none();
    event.schema.outline().filter(|_| is_own).collect()
}

fn inputs<'a>(estate: &Estate<'a>, catalog: &Catalog) -> Vec<Input<'a>> {
    let mut inputs = Vec::new();
    for consumer in &catalog.consumers {
        let streams = consumer.sources().into_iter();
        for stream in streams.filter_map(|source| estate.streams.get(source)) {
            let is_read = |event: &&Event| {
                let mut reads = consumer.reads.iter();
                consumer.reads_whole(&stream.source)
                    || reads
                        .any(|it| it.source == stream.source && it.identity() == event.identity())
            };
            inputs.extend(stream.events().filter(is_read).map(|event| Input {
                owner: &stream.owner.name,
                event,
                shape: shape(event),
            }));
        }
    }
    inputs.retain(|input| *input.owner != catalog.context.name);
    inputs
}

/// The closest input, of those that share three quarters of their fields and of the event's.
fn copied<'i, 'a>(event: &Event, inputs: &'i [Input<'a>]) -> Option<&'i Input<'a>> {
    let own = shape(event);
    let alike = inputs.iter().filter(|input| {
        let shared = own.intersection(&input.shape).count();
        shared >= FIELDS_OF_A_COPY && 4 * shared >= 3 * own.len().max(input.shape.len())
    });
    alike.min_by_key(|input| own.symmetric_difference(&input.shape).count())
}

fn posing(catalog: &Catalog, event: &Event, input: &Input<'_>) -> Entry {
    let own = shape(event);
    let (severity, extent) = match own == input.shape {
        true => (Severity::Error, "exactly the"),
        false => (Severity::Note, "most of the"),
    };
    let message = format!(
        "it claims to be authoritative, but has {extent} fields of {}, which {} reads from {}: \
         if it is a copy, declare `derived_from`",
        input.event.name, catalog.service, input.owner
    );
    let shared = listed(own.intersection(&input.shape).map(|(name, _)| name));
    let entry = Entry::new(severity, "false-authority", &event.name, message);
    entry.showing([format!("both have {shared}")])
}

/// An event that has nothing of its own, and takes two fields or more from each of several owners.
fn mixture(event: &Event, inputs: &[Input<'_>]) -> Option<Entry> {
    let mut borrowed: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for field in shape(event)
        .into_iter()
        .filter(|(name, _)| *name != event.key)
    {
        let lenders = inputs.iter().filter(|input| input.shape.contains(&field));
        let owners: BTreeSet<_> = lenders.map(|input| input.owner).collect();
        match Vec::from_iter(owners).as_slice() {
            [] => return None,
            [owner] => borrowed.entry(*owner).or_default().push(field.0),
            _ => {}
        }
    }
    borrowed.retain(|_, fields| fields.len() > 1);
    (borrowed.len() > 1).then(|| {
        let message = "it claims to be authoritative, but only joins what other contexts said: \
                       if so, declare `derived_from`";
        let evidence = borrowed
            .iter()
            .map(|(owner, fields)| format!("from {owner}: {}", listed(fields)));
        Entry::note("spine", &event.name, message).showing(evidence)
    })
}

/// `copies` has, for each event of the context, the owner of the event that it copies.
fn republisher(context: &Name, copies: Vec<Option<&Name>>) -> Option<Entry> {
    let owners: BTreeSet<_> = copies.into_iter().collect::<Option<_>>()?;
    (owners.len() > 1).then(|| {
        let message = format!(
            "it only republishes the events of {}: let consumers read their owners",
            listed(owners)
        );
        Entry::error("spine", context, message)
    })
}
