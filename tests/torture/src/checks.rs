//! The promises, as functions of a history.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::history::{Fate, History, Number, Sighting};

/// Which promise was broken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A committed event is not in Kafka, or not in the database.
    Lost,
    /// An event that was not committed is in Kafka, in the database, or had an effect.
    Leaked,
    /// A subject's first copies, or its effects, are not in commit order.
    Reordered,
    /// A committed event in Kafka had no effect.
    MissingEffect,
    /// An event had several effects.
    DuplicateEffect,
    /// An action was executed several times.
    SecondExecution,
    /// An action was executed with no published ruling that admits it.
    UnruledExecution,
    /// An admitted action was neither executed nor called off.
    MissingExecution,
    /// Work was left after healing.
    Undrained,
    /// Something became a dead letter or was parked, though no work here fails for good.
    GivenUp,
    /// A process ended by itself, or would not end.
    Died,
    /// The run did too little to show anything.
    NoProgress,
}

/// One broken promise.
#[derive(Debug)]
pub struct Violation {
    /// Which.
    pub kind: Kind,
    /// The event, action or process that shows it.
    pub detail: String,
}

/// Every violation in a history.
pub fn check(history: &History) -> Vec<Violation> {
    let checks: [(Kind, Check); 11] = [
        (Kind::Lost, lost),
        (Kind::Leaked, leaked),
        (Kind::Reordered, reordered),
        (Kind::MissingEffect, missing_effects),
        (Kind::DuplicateEffect, duplicate_effects),
        (Kind::SecondExecution, second_executions),
        (Kind::UnruledExecution, unruled_executions),
        (Kind::MissingExecution, missing_executions),
        (Kind::Undrained, undrained),
        (Kind::GivenUp, |history| history.given_up.clone()),
        (Kind::NoProgress, no_progress),
    ];
    let mut violations = Vec::new();
    for (kind, check) in checks {
        let details = check(history).into_iter();
        violations.extend(details.map(|detail| Violation { kind, detail }));
    }
    violations
}

type Check = fn(&History) -> Vec<String>;

fn numbers(sightings: &[Sighting]) -> HashSet<Number> {
    sightings.iter().map(|seen| seen.number).collect()
}

fn stored(history: &History) -> HashSet<Number> {
    history.writes.iter().map(|write| write.number).collect()
}

fn lost(history: &History) -> Vec<String> {
    let (stored, logged) = (stored(history), numbers(&history.log));
    let forgotten = (history.fates.iter())
        .filter(|(number, fate)| **fate == Fate::Committed && !stored.contains(number))
        .map(|(number, _)| format!("event {number} was committed and is not in the database"));
    let unpublished = (stored.difference(&logged))
        .map(|number| format!("event {number} was committed and is not in Kafka"));
    forgotten.chain(unpublished).collect()
}

fn leaked(history: &History) -> Vec<String> {
    let stored = stored(history);
    let mut found = Vec::new();
    for (place, present) in [
        ("the database", &stored),
        ("Kafka", &numbers(&history.log)),
        ("the effects", &numbers(&history.effects)),
    ] {
        let uncommitted = present
            .iter()
            .filter(|number| match history.fates.get(number) {
                Some(Fate::Committed) => false,
                Some(Fate::Unknown) => !stored.contains(number),
                Some(Fate::RolledBack) | None => true,
            });
        found.extend(uncommitted.map(|number| format!("uncommitted event {number} is in {place}")));
    }
    found
}

fn reordered(history: &History) -> Vec<String> {
    let writes: HashMap<_, _> = (history.writes.iter())
        .map(|write| (write.number, write))
        .collect();
    let mut found = Vec::new();
    for (place, sightings) in [("Kafka", &history.log), ("the effects", &history.effects)] {
        let (mut seen, mut latest) = (HashSet::new(), HashMap::new());
        for &Sighting { number, account } in sightings {
            let Some(write) = writes.get(&number).filter(|_| seen.insert(number)) else {
                continue;
            };
            let rank = (write.turn, number);
            if write.account != account {
                found.push(format!(
                    "in {place}, event {number} strayed to account {account}"
                ));
            } else if let Some((_, later)) = latest.insert(account, rank).filter(|&it| it > rank) {
                found.push(format!(
                    "in {place}, {later} overtook {number} of account {account}"
                ));
            }
        }
    }
    found
}

fn missing_effects(history: &History) -> Vec<String> {
    let due = &stored(history) & &numbers(&history.log);
    (due.difference(&numbers(&history.effects)))
        .map(|number| format!("event {number} is in Kafka and had no effect"))
        .collect()
}

fn duplicate_effects(history: &History) -> Vec<String> {
    let mut seen = HashSet::new();
    (history.effects.iter())
        .filter(|effect| !seen.insert(effect.number))
        .map(|effect| format!("event {} had another effect", effect.number))
        .collect()
}

fn second_executions(history: &History) -> Vec<String> {
    let mut seen = HashSet::new();
    (history.executions.iter())
        .filter(|execution| !seen.insert(&execution.key))
        .map(|again| format!("{} ran again, under ruling {}", again.key, again.ruling))
        .collect()
}

fn unruled_executions(history: &History) -> Vec<String> {
    let admits = |ruling| history.admitted.get(history.rulings.get(ruling)?);
    (history.executions.iter())
        .filter(|execution| admits(&execution.ruling) != Some(&execution.key))
        .map(|it| format!("{} ran, and ruling {} does not admit it", it.key, it.ruling))
        .collect()
}

fn missing_executions(history: &History) -> Vec<String> {
    let ended = history.executions.iter().chain(&history.called_off);
    let ended: HashSet<_> = ended.map(|execution| &execution.key).collect();
    let admitted: HashSet<_> = history.admitted.values().collect();
    (admitted.difference(&ended))
        .map(|key| format!("{key} was admitted and never ran"))
        .collect()
}

fn undrained(history: &History) -> Vec<String> {
    (history.backlog.iter())
        .map(|(place, amount)| format!("{amount} left for {place}"))
        .collect()
}

fn no_progress(history: &History) -> Vec<String> {
    let counts = [
        ("no event had an effect", history.effects.len()),
        ("no action was executed", history.executions.len()),
    ];
    let lacking = counts.into_iter().filter(|(_, count)| *count == 0);
    lacking.map(|(what, _)| what.to_owned()).collect()
}
