//! The verdict: some examples for a person, then one line of JSON.

use std::collections::BTreeMap;

use esp_torture::checks::Violation;
use esp_torture::history::{Fate, History};
use serde_json::json;

const EXAMPLES_OF_A_KIND: usize = 5;

pub(super) fn print(seed: u64, history: &History, faults: &[&str], violations: &[Violation]) {
    let mut violation_kinds = BTreeMap::new();
    for Violation { kind, detail } in violations {
        let count = violation_kinds.entry(kind).or_insert(0);
        *count += 1;
        if *count <= EXAMPLES_OF_A_KIND {
            eprintln!("{kind:?}: {detail}");
        }
    }
    let mut fault_kinds = BTreeMap::new();
    for kind in faults {
        *fault_kinds.entry(kind).or_insert(0) += 1;
    }
    let fated = |fate| history.fates.values().filter(|it| **it == fate).count();
    let line = json!({
        "seed": seed,
        "events": history.writes.len(),
        "rolled_back": fated(Fate::RolledBack),
        "unknown": fated(Fate::Unknown),
        "copies": history.log.len(),
        "rulings": history.rulings.len(),
        "executions": history.executions.len(),
        "called_off": history.called_off.len(),
        "faults": faults.len(),
        "fault_kinds": fault_kinds,
        "violations": violations.len(),
        "violation_kinds": violation_kinds,
    });
    println!("{line}");
}
