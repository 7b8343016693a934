//! Three accounts of each execution must agree: what happened, the ledger, and Kafka.
//!
//! A success is compared by business key, because after a setback the doubt that the resolver
//! settles may name another of the key's rulings than the call did.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::LONGEST_COMMIT;
use crate::history::{Execution, History, Outcome, Status};

type Ending<'a> = (&'a Execution, Status);

fn in_ledger(history: &History) -> HashSet<Ending<'_>> {
    let entries = history.ledger.iter();
    (entries.filter_map(|entry| Some((&entry.execution, entry.status?)))).collect()
}

fn in_kafka(history: &History) -> HashMap<Ending<'_>, Vec<&Outcome>> {
    let mut copies: HashMap<_, Vec<_>> = HashMap::new();
    for outcome in &history.outcomes {
        let ending = (&outcome.execution, outcome.status);
        copies.entry(ending).or_default().push(outcome);
    }
    copies
}

pub(super) fn missing(history: &History) -> Vec<String> {
    let (ledger, kafka) = (in_ledger(history), in_kafka(history));
    let unannounced = (ledger.iter().filter(|it| !kafka.contains_key(it)))
        .map(|(execution, status)| format!("{execution:?} is {status:?}, and not so in Kafka"));
    let committed = ledger.iter().filter(|(_, it)| *it == Status::Committed);
    let committed: HashSet<_> = committed.map(|(execution, _)| &execution.key).collect();
    let unrecorded = (history
        .executions()
        .filter(|it| !committed.contains(&it.key)))
    .map(|execution| format!("{execution:?} took effect, and not so in the ledger"));
    unannounced.chain(unrecorded).collect()
}

pub(super) fn wrong(history: &History) -> Vec<String> {
    let done: HashSet<_> = history.executions().collect();
    let keys: HashSet<_> = done.iter().map(|execution| &execution.key).collect();
    let is_untrue = |(execution, status): &Ending<'_>| match status {
        Status::Committed => !keys.contains(&execution.key),
        Status::Failed => done.contains(execution),
        Status::Other => true,
    };
    let mut found = Vec::new();
    for (place, endings) in [
        ("the ledger", in_ledger(history)),
        ("Kafka", in_kafka(history).into_keys().collect()),
    ] {
        found.extend(endings.into_iter().filter(is_untrue).map(|(it, status)| {
            format!("{it:?} is {status:?} in {place}, which is not what happened")
        }));
    }
    let unexplained = orphans(history).filter(|(_, is_forgotten)| !is_forgotten);
    found
        .extend(unexplained.map(|((it, status), _)| format!("{it:?} is {status:?} only in Kafka")));
    found
}

/// What Kafka tells of and the ledger does not, and whether a setback may have undone it.
fn orphans(history: &History) -> impl Iterator<Item = (Ending<'_>, bool)> {
    let ledger = in_ledger(history);
    let is_forgotten = |copy: &&Outcome| {
        let span = copy.recorded..copy.recorded + LONGEST_COMMIT;
        history.chronicle.may_have_undone(&span)
    };
    (in_kafka(history).into_iter())
        .filter(move |(ending, _)| !ledger.contains(ending))
        .map(move |(ending, copies)| (ending, copies.iter().all(is_forgotten)))
}

pub(super) fn orphaned(history: &History) -> usize {
    (orphans(history).filter(|(_, is_forgotten)| *is_forgotten)).count()
}

pub(super) fn second_identities(history: &History) -> Vec<String> {
    let (mut found, mut endings) = (Vec::new(), HashMap::new());
    for (ending, copies) in in_kafka(history) {
        let ids: BTreeSet<_> = copies.iter().map(|copy| &copy.id).collect();
        if ids.len() > 1 {
            found.push(format!("the outcome {ending:?} has the ids {ids:?}"));
        }
        // A key's success is one fact, whichever of its rulings it names.
        let fact = |(it, status): Ending<'_>| {
            let ruling = (status != Status::Committed).then(|| it.ruling.clone());
            (it.key.clone(), ruling, status)
        };
        let others = ids.into_iter().filter_map(|id| endings.insert(id, ending));
        let others = others.filter(|other| fact(*other) != fact(ending));
        found.extend(others.map(|other| format!("{ending:?} and {other:?} share an id")));
    }
    found
}
