//! Written events: published if committed, and applied once if published, each in order.

use std::collections::{HashMap, HashSet};

use super::LONGEST_COMMIT;
use crate::history::{Fate, History, Number, Sighting};

pub(super) fn numbers(sightings: &[Sighting]) -> HashSet<Number> {
    sightings.iter().map(|seen| seen.number).collect()
}

fn stored(history: &History) -> HashSet<Number> {
    history.writes.iter().map(|write| write.number).collect()
}

/// The events that the database lacks, and whose commit a setback may have undone.
pub(super) fn forgotten(history: &History) -> HashSet<Number> {
    let stored = stored(history);
    let undone = history.commits.iter().filter(|commit| {
        let end = commit.acknowledged.unwrap_or(commit.sent + LONGEST_COMMIT);
        history.chronicle.may_have_undone(&(commit.sent..end))
    });
    (undone.flat_map(|commit| commit.numbers.clone()))
        .filter(|number| !stored.contains(number))
        .collect()
}

pub(super) fn lost(history: &History) -> Vec<String> {
    let (stored, forgotten) = (stored(history), forgotten(history));
    let absent = (history.fates.iter())
        .filter(|(_, fate)| **fate == Fate::Committed)
        .filter(|(number, _)| !stored.contains(number) && !forgotten.contains(number))
        .map(|(number, _)| format!("event {number} was committed and is not in the database"));
    let logged = numbers(&history.log);
    let unpublished = (stored.difference(&logged))
        .map(|number| format!("event {number} was committed and is not in Kafka"));
    absent.chain(unpublished).collect()
}

pub(super) fn leaked(history: &History) -> Vec<String> {
    let (stored, forgotten) = (stored(history), forgotten(history));
    let (logged, applied) = (numbers(&history.log), numbers(&history.effects));
    let mut found = Vec::new();
    for (place, present) in [
        ("the database", &stored),
        ("Kafka", &logged),
        ("the effects", &applied),
    ] {
        let uncommitted = present
            .iter()
            .filter(|number| match history.fates.get(number) {
                Some(Fate::Committed) => false,
                Some(Fate::Unknown) => !stored.contains(number) && !forgotten.contains(number),
                Some(Fate::RolledBack) | None => true,
            });
        found.extend(uncommitted.map(|number| format!("uncommitted event {number} is in {place}")));
    }
    let unsent = (applied.difference(&logged)).filter(|number| forgotten.contains(number));
    found.extend(unsent.map(|number| format!("event {number} is only in the effects")));
    found
}

/// Each event's subject, and its rank among that subject's.
pub(super) type Order = HashMap<Number, (i32, (i64, Number))>;

/// The order of the first copies.
pub(super) fn order_of(sightings: &[Sighting]) -> Order {
    let mut order = Order::new();
    for (rank, &Sighting { number, account }) in (0..).zip(sightings) {
        order.entry(number).or_insert((account, (rank, number)));
    }
    order
}

/// Passes over later copies, and over events that `order` does not know.
pub(super) fn against(order: &Order, place: &str, sightings: &[Sighting]) -> Vec<String> {
    let (mut found, mut seen, mut latest) = (Vec::new(), HashSet::new(), HashMap::new());
    for &Sighting { number, account } in sightings {
        let Some(&(subject, rank)) = order.get(&number).filter(|_| seen.insert(number)) else {
            continue;
        };
        if subject != account {
            found.push(format!(
                "in {place}, event {number} strayed to account {account}"
            ));
        } else if let Some((_, later)) = latest.insert(account, rank).filter(|&it| it > rank) {
            found.push(format!(
                "in {place}, {later} overtook {number} of account {account}"
            ));
        }
    }
    found
}

pub(super) fn published_out_of_order(history: &History) -> Vec<String> {
    let committed = (history.writes.iter())
        .map(|write| (write.number, (write.account, (write.turn, write.number))))
        .collect();
    against(&committed, "Kafka", &history.log)
}

/// Kafka's order is the measure, because a forgotten event has no other.
pub(super) fn applied_out_of_order(history: &History) -> Vec<String> {
    against(&order_of(&history.log), "the effects", &history.effects)
}

pub(super) fn missing_effects(history: &History) -> Vec<String> {
    let due = &(&stored(history) | &forgotten(history)) & &numbers(&history.log);
    (due.difference(&numbers(&history.effects)))
        .map(|number| format!("event {number} is in Kafka and had no effect"))
        .collect()
}

pub(super) fn duplicate_effects(history: &History) -> Vec<String> {
    let mut seen = HashSet::new();
    (history.effects.iter())
        .filter(|effect| !seen.insert(effect.number))
        .map(|effect| format!("event {} had another effect", effect.number))
        .collect()
}
