//! Do events still arrive where, how and in the order that they did?

use super::change::{Both, Change, Needs, Succession, lacking};
use crate::finding::listed;
use crate::model::{Format, Product};

pub(super) fn of_product(products: &Both<'_, Product>) -> Vec<Change> {
    let Both { old, new } = *products;
    let format = |product: &Product| match product.format {
        Format::Avro => "avro",
        Format::Json => "json",
    };
    let signing = |product: &Product| if product.signed { "signed" } else { "unsigned" };
    let moves = [
        Change::unversioned(
            "source-changed",
            "the product's name",
            (&old.name, &new.name),
        )
        .map(|change| change.so("its events have another source")),
        Change::unversioned("topic-changed", "the topic", (&old.topic, &new.topic)),
    ];
    let manners = [
        Change::unversioned(
            "ordering-changed",
            "`ordered_by`",
            (&old.ordered_by, &new.ordered_by),
        ),
        Change::unversioned("format-changed", "the format", (format(old), format(new))),
        Change::unversioned(
            "signing-changed",
            "its events",
            (signing(old), signing(new)),
        ),
    ];
    let manners = manners.into_iter().flatten().map(Change::misleading_all);
    moves.into_iter().flatten().chain(manners).collect()
}

pub(super) fn of_event(events: &Succession<'_>) -> Vec<Change> {
    let changes = [key(events), business_key(events), rules(events)];
    changes.into_iter().flatten().collect()
}

/// Whether `new` is the field `old`, under that name or through an alias.
fn is_same_field(events: &Succession<'_>, old: &str, new: &str) -> bool {
    old == new
        || (events.new.schema.counterparts(&events.old.schema).iter())
            .any(|pair| (pair.earlier.field, pair.later.field) == (Some(old), Some(new)))
}

fn key(events: &Succession<'_>) -> Option<Change> {
    let (old, new) = (&events.old.key, &events.new.key);
    let change = Change::of("key-changed", Needs::Major, "the key", (old, new))?;
    let change = change
        .so("events are ordered by something else")
        .misleading_all();
    (!is_same_field(events, old, new)).then_some(change)
}

/// The ledger knows an action by its name and key, whatever the event's version. The key joins its
/// fields in order of name, so even a renaming can change it.
fn business_key(events: &Succession<'_>) -> Option<Change> {
    let (old, new) = (events.old.action.as_ref()?, events.new.action.as_ref()?);
    let is_kept = old.key.len() == new.key.len()
        && (old.key.iter().zip(&new.key)).all(|(old, new)| is_same_field(events, old, new));
    if is_kept || old.name != new.name {
        return None;
    }
    let name = format!("the business key of {}", new.name);
    let change = Change::unversioned(
        "business-key-changed",
        &name,
        (listed(&old.key), listed(&new.key)),
    )?;
    Some(
        change
            .so("what was executed could be executed again")
            .misleading_all(),
    )
}

fn rules(events: &Succession<'_>) -> Option<Change> {
    let (old, new) = (&events.old.rules, &events.new.rules);
    let labelled = |label: &str, rules: Vec<&str>| -> Vec<_> {
        rules
            .iter()
            .map(|rule| format!("{label}: {rule}"))
            .collect()
    };
    let (removed, added) = (
        labelled("was", lacking(old, new)),
        labelled("now", lacking(new, old)),
    );
    if !removed.is_empty() {
        let change = Change::new(
            "rule-removed",
            Needs::Major,
            "a rule was removed or reworded",
        );
        return Some(change.showing(removed).showing(added).misleading_all());
    }
    let change = Change::new("rule-added", Needs::Minor, "a rule was added");
    (!added.is_empty()).then(|| change.showing(added))
}
