//! Does it still come from the same events, in the same way, and on the same authority?

use std::collections::BTreeSet;

use super::change::{Both, Change, Needs};
use super::semantic::reworded;
use crate::finding::listed;
use crate::model::{Derivation, Product};

pub(super) fn changes(products: &Both<'_, Product>, clarification: Option<&str>) -> Vec<Change> {
    let Both { old, new } = *products;
    let standing = [
        Change::unversioned(
            "authority-changed",
            "the authority",
            (old.authority, new.authority),
        ),
        Change::unversioned(
            "lineage-changed",
            "the lineage",
            (lineage(old), lineage(new)),
        ),
    ];
    let standing = standing.into_iter().flatten();
    let mut changes: Vec<_> = standing.map(Change::misleading_all).collect();
    if let (Some(old), Some(new)) = (&old.derivation, &new.derivation) {
        changes.extend(processing(old, new, clarification));
        changes.extend(grants(old, new));
    }
    changes
}

fn lineage(product: &Product) -> String {
    let events = product.source_events().iter().map(ToString::to_string);
    let topics = product.translated_from.iter().map(ToString::to_string);
    let origins: BTreeSet<_> = events.chain(topics).collect();
    if origins.is_empty() {
        "none".into()
    } else {
        listed(origins)
    }
}

/// Only its processing version tells a consumer which way an event was computed.
fn processing(old: &Derivation, new: &Derivation, clarification: Option<&str>) -> Vec<Change> {
    let versions = (&old.processing_version, &new.processing_version);
    let renewal = Change::of(
        "processing-changed",
        Needs::Nothing,
        "the processing version",
        versions,
    );
    let statements = [
        (
            "transformation-changed",
            "the transformation",
            &old.transformation,
            &new.transformation,
        ),
        (
            "quality-changed",
            "the stated quality",
            &old.quality,
            &new.quality,
        ),
    ];
    let is_renewed = renewal.is_some();
    let restated = statements.into_iter().filter_map(|(rule, name, old, new)| {
        let change = reworded(name, (old, new), clarification)?;
        let needs = match (is_renewed, clarification) {
            (true, _) => Needs::Nothing,
            (false, None) => Needs::ProcessingVersion,
            (false, Some(_)) => return Some(change),
        };
        Some(Change {
            rule,
            needs,
            ..change
        })
    });
    restated.chain(renewal).collect()
}

/// A withdrawal misleads nobody: the consumers that relied on the grant are stopped.
fn grants(old: &Derivation, new: &Derivation) -> Vec<Change> {
    let (old, new) = (&old.authoritative_for, &new.authoritative_for);
    let withdrawn = (old.iter()).filter(|old| new.iter().all(|new| new.purpose != old.purpose));
    let withdrawn = withdrawn.map(|grant| {
        let what = format!("it is no longer authoritative for {grant}");
        Change::new("grant-withdrawn", Needs::acceptance(&grant.purpose), what)
    });
    let added = (new.iter().filter(|grant| !old.contains(grant))).map(|grant| {
        Change::note(
            "grant-added",
            format!("it is now authoritative for {grant}"),
        )
    });
    withdrawn.chain(added).collect()
}
