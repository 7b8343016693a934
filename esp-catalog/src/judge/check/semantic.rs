//! Does it still mean the same, and on the same authority?

use super::change::{Both, Change, Needs, Succession, lacking, same_words};
use super::{fields, provenance};
use crate::finding::listed;
use crate::model::{Catalog, Event, Product};

/// The new clarification. One that was there before explained an earlier rewording.
pub(super) fn fresh<'a>(old: &Option<String>, new: &'a Option<String>) -> Option<&'a str> {
    let old = old.as_deref().unwrap_or_default();
    (new.as_deref()).filter(|new| !new.trim().is_empty() && !same_words(old, new))
}

/// A change of words, which only its author can tell from a change of meaning.
pub(super) fn reworded(
    name: &str,
    (old, new): (&str, &str),
    clarification: Option<&str>,
) -> Option<Change> {
    if same_words(old, new) {
        return None;
    }
    let (rule, needs) = match clarification {
        Some(_) => ("clarified", Needs::Nothing),
        None => ("meaning-changed", Needs::MajorOrClarification),
    };
    let quoted = |label, text: &str| match text.trim() {
        "" => format!("{label}: nothing"),
        text => format!("{label}: {text}"),
    };
    let evidence = [quoted("was", old), quoted("now", new)].into_iter();
    let evidence = evidence.chain(clarification.map(|text| quoted("clarification", text)));
    let change = Change::new(rule, needs, format!("{name} changed"));
    Some(change.showing(evidence).misleading_all())
}

/// A reference is part of the meaning. One more only adds to it.
fn references(old: &[String], new: &[String], clarification: Option<&str>) -> Option<Change> {
    if !lacking(old, new).is_empty() {
        return reworded(
            "the references",
            (&listed(old), &listed(new)),
            clarification,
        );
    }
    let added = lacking(new, old);
    let what = format!("it now also refers to {}", listed(&added));
    (!added.is_empty()).then(|| Change::note("reference-added", what))
}

pub(super) fn of_owner(catalogs: &Both<'_, Catalog>) -> Vec<Change> {
    let (old, new) = (&catalogs.old.context, &catalogs.new.context);
    let owner = Change::unversioned("owner-changed", "the owner", (&old.name, &new.name));
    let owner = owner.filter(|_| !catalogs.old.products.is_empty());
    let changes = [
        owner.map(|change| change.so("every event has another source")),
        Change::unversioned(
            "service-changed",
            "the service",
            (&catalogs.old.service, &catalogs.new.service),
        )
        .map(|change| change.so("its ACLs are for another principal")),
        Change::of(
            "contact-changed",
            Needs::Nothing,
            "the team",
            (&old.team, &new.team),
        ),
        Change::of(
            "contact-changed",
            Needs::Nothing,
            "the contact",
            (&old.contact, &new.contact),
        ),
    ];
    changes.into_iter().flatten().collect()
}

pub(super) fn of_product(products: &Both<'_, Product>) -> Vec<Change> {
    let Both { old, new } = *products;
    let clarification = fresh(&old.clarification, &new.clarification);
    let wording = [
        reworded(
            "the product's meaning",
            (&old.meaning, &new.meaning),
            clarification,
        ),
        references(&old.references, &new.references, clarification),
    ];
    let wording = wording.into_iter().flatten().map(|mut change| {
        if change.needs == Needs::MajorOrClarification {
            change.needs = match is_renewed(products) {
                true => Needs::Nothing,
                false => Needs::MajorsOrClarification,
            };
        }
        change
    });
    let provenance = provenance::changes(products, clarification);
    wording.chain(provenance).collect()
}

/// Whether each type that the product carried has a major version that it did not have.
fn is_renewed(products: &Both<'_, Product>) -> bool {
    let is_superseded = |old: &Event| {
        let mut events = products.new.events.iter();
        events.any(|new| new.name == old.name && new.version.major() > old.version.major())
    };
    products.old.events.iter().all(is_superseded)
}

pub(super) fn of_event(events: &Succession<'_>) -> Vec<Change> {
    let (old, new, clarification) = (events.old, events.new, events.clarification);
    let claims = [
        Change::of(
            "class-changed",
            Needs::Major,
            "the class",
            (old.class, new.class),
        ),
        Change::of(
            "action-changed",
            Needs::Major,
            "the action",
            (action(old), action(new)),
        ),
        Change::of(
            "original-changed",
            Needs::Major,
            "what it revises",
            (original(old), original(new)),
        ),
    ];
    let actions = old.action.as_ref().zip(new.action.as_ref());
    let wording = [
        reworded("the meaning", (&old.meaning, &new.meaning), clarification),
        actions.and_then(|(old, new)| {
            reworded(
                "the action's meaning",
                (&old.meaning, &new.meaning),
                clarification,
            )
        }),
        references(&old.references, &new.references, clarification),
    ];
    (claims.into_iter().flatten().map(Change::misleading_all))
        .chain(wording.into_iter().flatten())
        .chain(fields::changes(events))
        .collect()
}

fn action(event: &Event) -> String {
    let action = event.action.as_ref();
    action.map_or("none".into(), |it| {
        format!("{} at {}", it.name, it.executor.name)
    })
}

fn original(event: &Event) -> String {
    let original = event.revises.as_ref();
    original.map_or("nothing".into(), |it| {
        format!("major {} of {}", it.major, it.name)
    })
}
