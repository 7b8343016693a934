//! Telling from a record's attributes that its topic's owner did not write it.

use std::collections::BTreeMap;

use esp_core::__private::read_version;
use esp_core::{Authority, EventClass};

use super::tally::quoted;
use crate::cluster::topology::Topic;
use crate::model::{Event, Product};

/// CloudEvents attributes, by their names without `ce_`.
pub(super) type Attributes = BTreeMap<String, String>;

/// Each way in which they differ from what the owner's producers write.
pub(super) fn faults(stream: &Topic, attributes: &Attributes) -> Vec<String> {
    let get = |name: &str| attributes.get(name).map(String::as_str);
    let shown = |name: &str| match get(name) {
        Some(value) => format!("`ce_{name}` {}", quoted(value)),
        None => format!("no `ce_{name}`"),
    };
    // Nothing else of a stranger's record is worth comparing.
    if get("source") != Some(&stream.source) {
        return vec![shown("source")];
    }
    let product = &stream.product;
    let of_type =
        || (product.events.iter()).filter(|event| Some(event.identity().0) == get("type"));
    if of_type().next().is_none() {
        return vec![format!("{}, an undeclared type", shown("type"))];
    }
    let major = get("espversion")
        .and_then(read_version)
        .map(|version| version.major());
    // A major that has been retired stays in the log, and is held to the next one that is declared.
    let declared = major.and_then(|major| of_type().find(|event| event.version.major() >= major));
    let Some(event) = declared else {
        return vec![format!(
            "{} with {}, which is undeclared",
            shown("type"),
            shown("espversion")
        )];
    };

    let mut faults = Vec::new();
    let labels = [
        ("espclass", vec![event.class.as_str()]),
        ("espauthority", product.standings()),
    ];
    for (name, declared) in labels {
        if get(name).is_none_or(|label| !declared.contains(&label)) {
            let declared = declared.join(" or ");
            faults.push(format!(
                "{} with {}, not {declared}",
                event.name,
                shown(name)
            ));
        }
    }
    let needs_lineage =
        product.authority == Authority::Derived && event.class != EventClass::Revision;
    if needs_lineage && get("esplineage").is_none() {
        faults.push(format!("{} with no lineage", event.name));
    }
    if must_be_signed(product, event) && get("dssematerial").is_none() {
        faults.push(format!("{} with no signature", event.name));
    }
    faults
}

fn must_be_signed(product: &Product, event: &Event) -> bool {
    let by_class = |event: &Event| {
        matches!(
            event.class,
            EventClass::ProposedAction | EventClass::AdmissibilityOutcome
        )
    };
    let revised = event.revises.as_ref().map(|original| &original.name);
    let mut originals = product.events.iter().filter(|it| Some(&it.name) == revised);
    product.signed || by_class(event) || originals.any(by_class)
}
