//! The events that an event refers to, in its attributes and in its data.

use std::collections::BTreeMap;

use esp_core::__private::{check_text, labels};
use esp_core::{EventClass, EventRef, Evidence, Metadata};
use serde_json::value::RawValue;

/// How an event stands to one that it refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Relation {
    /// The other is its cause, and it says no more than that.
    CausedBy,
    /// The other is evidence for it.
    RestsOn,
    /// It was derived or translated from the other.
    DerivedFrom,
    /// It is a ruling, and the other is the proposal.
    RulesOn,
    /// It is an execution's outcome, and the other is the proposal.
    Executes,
    /// It is an execution's outcome, and the other is the ruling.
    AdmittedBy,
    /// It corrects or retracts the other, which has the same owner.
    Revises,
}

labels!(Relation {
    CausedBy = "caused-by",
    RestsOn = "rests-on",
    DerivedFrom = "derived-from",
    RulesOn = "rules-on",
    Executes = "executes",
    AdmittedBy = "admitted-by",
    Revises = "revises",
});

/// A link as it is stored.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reference {
    pub(super) relation: String,
    /// Empty for a cause, which is named by its id alone.
    pub(super) source: String,
    pub(super) id: String,
}

/// The context and the product that a source names.
pub(super) fn owner_and_product(source: &str) -> Option<(&str, &str)> {
    let names = source.strip_prefix("urn:esp:")?.split_once(':');
    names.filter(|(owner, product)| !owner.is_empty() && !product.is_empty())
}

/// The event that a revision revises, if it is its owner's to revise.
pub(super) fn original(event: &Metadata, data: &str) -> Option<EventRef> {
    let is_revision = event.class() == EventClass::Revision;
    let original = is_revision.then(|| named(data, ["revision", "original"]))??;
    let owner = |source| owner_and_product(source).map(|(owner, _)| owner);
    (owner(original.source()) == owner(event.identity().source())).then_some(original)
}

/// All of them, sorted. `data` is the event's, as JSON.
pub(super) fn of(event: &Metadata, data: &str) -> Vec<Reference> {
    let fields: &[_] = match event.class() {
        EventClass::AdmissibilityOutcome => &[(Relation::RulesOn, ["ruling", "proposal"])],
        EventClass::ExecutionOutcome => &[
            (Relation::Executes, ["outcome", "proposal"]),
            (Relation::AdmittedBy, ["outcome", "ruling"]),
        ],
        _ => &[],
    };
    let in_data = (fields.iter()).filter_map(|(how, path)| Some((*how, named(data, *path)?)));
    let evidence = event.evidence().iter().filter_map(|it| match it {
        Evidence::Event(other) => Some((Relation::RestsOn, other.clone())),
        _ => None,
    });
    let lineage = (event.lineage().iter()).map(|other| (Relation::DerivedFrom, other.clone()));
    let revised = original(event, data).map(|other| (Relation::Revises, other));

    let reference = |how: Relation, source: &str, id: &str| Reference {
        relation: how.as_str().into(),
        source: source.into(),
        id: id.into(),
    };
    let mut links: Vec<_> = (in_data.chain(evidence).chain(lineage).chain(revised))
        .filter(|(_, other)| could_exist(other))
        .map(|(how, other)| reference(how, other.source(), other.id()))
        .collect();
    if let Some(cause) = event.causation_id()
        && links.iter().all(|link| link.id != cause)
    {
        links.push(reference(Relation::CausedBy, "", cause));
    }
    links.sort();
    links.dedup();
    links
}

/// Content that the library defines is the one field of its event's record, so a path has two steps.
fn named(data: &str, path: [&str; 2]) -> Option<EventRef> {
    let reference = path.into_iter().try_fold(data, |json, name| {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        fields.remove(name).map(RawValue::get)
    })?;
    serde_json::from_str(reference).ok().filter(could_exist)
}

/// Data may hold any text, and the database would refuse some.
fn could_exist(event: &EventRef) -> bool {
    [event.source(), event.id()]
        .iter()
        .all(|text| check_text("link", text).is_ok())
}
