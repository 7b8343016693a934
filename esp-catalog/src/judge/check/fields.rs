//! The meaning that a schema holds: the docs, units, defaults and sensitivity of its parts.

use std::collections::HashSet;

use serde_json::Value;

use super::change::{Change, Misleads, Needs, Succession};
use super::semantic::reworded;
use crate::model::Event;

pub(super) fn changes(events: &Succession<'_>) -> Vec<Change> {
    if events.old.schema == events.new.schema {
        return Vec::new();
    }
    let mut changes = since_old(events);
    changes.extend(since_last_stated(events));
    changes
}

fn place(path: &str, (type_name, field): (&str, Option<&str>)) -> String {
    match field {
        Some(_) => format!("field `{path}`"),
        None => format!("type `{type_name}`"),
    }
}

fn since_old(events: &Succession<'_>) -> Vec<Change> {
    let mut changes = Vec::new();
    for pair in events.new.schema.counterparts(&events.old.schema) {
        let (old, new) = (&pair.earlier, &pair.later);
        let place = place(&pair.path, new.id());
        let docs = (old.doc.unwrap_or_default(), new.doc.unwrap_or_default());
        let is_meaning = is_declared(events.old, docs.0) && is_declared(events.new, docs.1);
        // The library's own docs change with its releases, and not by the owner's doing.
        let is_exempt = new.type_name.starts_with("esp.") || (new.field.is_none() && is_meaning);
        let doc = reworded(
            &format!("the meaning of {place}"),
            docs,
            events.clarification,
        );
        let unit = match (old.unit, new.unit) {
            // To name a unit for the first time may only say what was always so.
            (None, Some(unit)) => reworded(
                &format!("the stated unit of {place}"),
                ("", unit),
                events.clarification,
            ),
            (Some(unit), None) => {
                let what = format!("{place} no longer has the unit {unit}");
                Some(Change::new("unit-changed", Needs::Major, what))
            }
            _ => None,
        };
        let found = doc.filter(|_| !is_exempt).into_iter().chain(unit);
        changes.extend(found.map(|change| change.misleading(Misleads::readers_of(new.id()))));
        changes.extend(
            encryption_changed(&place, old.person, new.person)
                .map(|it| it.misleading(Misleads::readers_of(new.id()))),
        );
        if old.sensitive && !new.sensitive && new.person.is_none() {
            let what = format!("{place} is no longer sensitive");
            let change = Change::new("sensitivity-removed", Needs::acceptance(&pair.path), what);
            changes.push(change.so("its values may reach logs"));
        }
    }
    changes
}

fn encryption_changed(
    place: &str,
    old_person: Option<&str>,
    new_person: Option<&str>,
) -> Option<Change> {
    let (what, consequence) = match (old_person, new_person) {
        (None, Some(_)) => (
            "is now encrypted".into(),
            "readers of the plain value cannot read it",
        ),
        (Some(_), None) => (
            "is no longer encrypted".into(),
            "its readers cannot read it, and it cannot be erased",
        ),
        (Some(old), Some(new)) if old != new => (
            format!("is now encrypted for the person in `{new}`, and not `{old}`"),
            "readers refuse a value that is not that person's",
        ),
        _ => return None,
    };
    Some(
        Change::new(
            "encryption-changed",
            Needs::Major,
            format!("{place} {what}"),
        )
        .so(consequence),
    )
}

/// The record of an event or an action has its meaning as a doc, and that is reported once.
fn is_declared(event: &Event, doc: &str) -> bool {
    event.meaning == doc || event.action.as_ref().is_some_and(|it| it.meaning == doc)
}

/// Units and defaults are held to the last minor that stated them. Otherwise a field could leave in
/// one minor and return in the next as something else, with both still on the topic.
fn since_last_stated(events: &Succession<'_>) -> Vec<Change> {
    let (mut changes, mut units, mut defaults) = (Vec::new(), HashSet::new(), HashSet::new());
    for (version, schema) in events.history() {
        for pair in events.new.schema.counterparts(schema) {
            let (old, new) = (&pair.earlier, &pair.later);
            let mut changed = |rule, name, from: String, to: String| {
                let place = place(&pair.path, new.id());
                let when = (version != events.old.version).then(|| format!(" (in {version})"));
                let when = when.unwrap_or_default();
                let what = format!("the {name} of {place} changed from {from}{when} to {to}");
                let change = Change::new(rule, Needs::Major, what);
                changes.push(change.misleading(Misleads::readers_of(new.id())));
            };
            if let Some((from, to)) = old.unit.zip(new.unit)
                && units.insert(new.id())
                && from != to
            {
                changed("unit-changed", "unit", from.into(), to.into());
            }
            if let Some((from, to)) = old.default.as_ref().zip(new.default.as_ref())
                && defaults.insert(new.id())
                && !same_value(from, to)
            {
                changed(
                    "default-changed",
                    "default",
                    from.to_string(),
                    to.to_string(),
                );
            }
        }
    }
    changes
}

/// A promoted number, or a record with one more optional field, is spelled anew but is the same.
/// The recursion follows the JSON's nesting, which its parser bounds.
fn same_value(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() != b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let is_same = |key: &String| same_value(&old[key], &new[key]);
            a.keys().all(is_same) && b.keys().filter(|key| !a.contains_key(*key)).all(is_same)
        }
        _ => old == new,
    }
}
