//! Can consumers still run as they do: as far behind, for the same ends, with the same clearance?

use std::fmt::Display;

use chrono::NaiveDate;
use esp_core::Retention;

use super::change::{Both, Change, Needs};
use crate::finding::listed;
use crate::model::Product;

pub(super) fn of_product(products: &Both<'_, Product>, today: NaiveDate) -> Vec<Change> {
    let Both { old, new } = *products;
    let classifications = (old.classification, new.classification);
    let newly_deprecated = new.deprecated.as_ref().filter(|_| old.deprecated.is_none());
    let changes = [
        promise(
            ["retention-shortened", "retention-lengthened"],
            "retention",
            (old.retention, new.retention),
            keeps_less(*old.retention, *new.retention),
        ),
        Change::unversioned(
            "partitions-changed",
            "partitions",
            (old.partitions, new.partitions),
        )
        .map(|change| change.so("subjects move between partitions and can lose their order")),
        Change::unversioned(
            "classification-changed",
            "the classification",
            classifications,
        ),
        allowance(
            ["purposes-narrowed", "purposes-widened"],
            "purposes",
            (&old.purposes, &new.purposes),
        ),
        allowance(
            ["readers-narrowed", "readers-widened"],
            "readers",
            (&old.readers, &new.readers),
        ),
        promise(
            ["replay-narrowed", "replay-widened"],
            "replay",
            (set(&old.replay, "none"), set(&new.replay, "none")),
            old.replay.iter().any(|mode| !new.replay.contains(mode)),
        ),
        promise(
            ["slo-weakened", "slo-strengthened"],
            "`max_lag`",
            (or_none(old.max_lag), or_none(new.max_lag)),
            old.max_lag
                .is_some_and(|old| new.max_lag.is_none_or(|new| new > old)),
        ),
        promise(
            ["slo-weakened", "slo-strengthened"],
            "availability",
            (or_none(old.availability), or_none(new.availability)),
            new.availability < old.availability,
        ),
        newly_deprecated
            .map(|advice| Change::note("deprecated", format!("it is deprecated: {advice}"))),
        promise(
            ["sunset-advanced", "sunset-changed"],
            "the sunset",
            (or_none(old.sunset), or_none(new.sunset)),
            match old.sunset {
                Some(old) => new.sunset.is_some_and(|new| new < old),
                // A first sunset is how notice is given, unless it gives none.
                None => new.retired_on(today).is_some(),
            },
        ),
    ];
    changes.into_iter().flatten().collect()
}

/// To promise less needs acceptance, and to promise more is a note.
fn promise<T: PartialEq + Display>(
    [less, more]: [&'static str; 2],
    name: &str,
    values: (T, T),
    is_less: bool,
) -> Option<Change> {
    match is_less {
        true => Change::unversioned(less, name, values),
        false => Change::of(more, Needs::Nothing, name, values),
    }
}

/// A list that allows anything when it is empty.
fn allowance<T: PartialEq + Display>(
    rules: [&'static str; 2],
    name: &str,
    (old, new): (&[T], &[T]),
) -> Option<Change> {
    let is_less = !new.is_empty() && (old.is_empty() || old.iter().any(|it| !new.contains(it)));
    promise(rules, name, (set(old, "any"), set(new, "any")), is_less)
}

/// Compaction drops some events early and keeps others for ever, so only `forever` covers it.
fn keeps_less(old: Retention, new: Retention) -> bool {
    match (old, new) {
        (Retention::For(old), Retention::For(new)) => new < old,
        _ => new != Retention::Forever,
    }
}

fn set(items: &[impl Display], if_empty: &str) -> String {
    let mut items: Vec<_> = items.iter().map(ToString::to_string).collect();
    items.sort();
    items.dedup();
    if items.is_empty() {
        if_empty.into()
    } else {
        listed(items)
    }
}

fn or_none(value: Option<impl Display>) -> String {
    value.map_or("none".into(), |value| value.to_string())
}
