//! Sensitive data that outlasts a demand for its erasure.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use esp_avro::__private::Node;
use esp_avro::Schema;
use esp_core::{EventClass, Retention};

use crate::estate::Estate;
use crate::finding::listed;
use crate::judge::entry::Entry;

/// The month that the GDPR allows for answering such a demand.
const LONG: Duration = Duration::from_hours(30 * 24);

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let events = || estate.catalogs.iter().flat_map(|catalog| catalog.events());
    // A ruling holds its proposal's bytes, which its own schema does not show.
    let mut of_actions = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, event) in events().filter(|it| it.1.class == EventClass::ProposedAction) {
        if let Some(action) = &event.action {
            of_actions
                .entry(&action.name)
                .or_default()
                .extend(unencrypted(&event.schema));
        }
    }
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for (product, event) in
        events().filter(|it| !matches!(it.0.retention.0, Retention::For(time) if time <= LONG))
    {
        let proposed = event
            .action
            .as_ref()
            .filter(|_| event.class == EventClass::AdmissibilityOutcome);
        let proposed = proposed
            .and_then(|it| of_actions.get(&it.name))
            .into_iter()
            .flatten()
            .copied();
        found
            .entry((&event.name, &product.topic))
            .or_default()
            .extend(unencrypted(&event.schema).into_iter().chain(proposed));
    }
    let notes = found.into_iter().filter(|it| !it.1.is_empty()).map(|((name, topic), fields)| {
        let message = format!(
            "{topic} keeps events for over 30 days, with {} sensitive and not encrypted: what is about a person \
             can be erased only as a `Personal`",
            listed(fields.iter().map(|it| format!("`{it}`")))
        );
        Entry::note("sensitive-unencrypted", name, message)
    });
    notes.collect()
}

/// The sensitive fields that are neither encrypted nor inside what is.
fn unencrypted(schema: &Schema) -> Vec<&str> {
    let model = schema.model();
    let (mut names, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![model.root]);
    while let Some(id) = pending.pop() {
        match &model[id] {
            Node::Record(record) if seen.insert(id) => {
                for field in record.fields.iter().filter(|it| it.person.is_none()) {
                    match field.sensitive {
                        true => names.push(field.name.as_str()),
                        false => pending.push(field.node),
                    }
                }
            }
            Node::Array(inner) | Node::Map(inner) => pending.push(*inner),
            Node::Union(branches) => pending.extend(branches),
            _ => {}
        }
    }
    names
}
