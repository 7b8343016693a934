//! The verdict: some examples for a person, then one line of JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use esp_torture::checks::{Violation, excused};
use esp_torture::history::{Fate, History};
use serde_json::json;

use super::backlog::count;
use super::world::World;

const EXAMPLES_OF_A_KIND: usize = 5;

/// How often a run went down each rare path, as far as the surviving database knows.
pub(super) type Exercised = BTreeMap<&'static str, i64>;

pub(super) async fn exercised(world: &World) -> Result<Exercised> {
    const COUNTS: [(&str, &str); 5] = [
        ("recoveries", "SELECT count(*) FROM esp_recoveries"),
        (
            "redrives",
            "SELECT count(*) FROM esp_interventions WHERE operation = 'redrive-dead-letter'",
        ),
        (
            "discards",
            "SELECT count(*) FROM esp_interventions WHERE operation = 'discard-dead-letter'",
        ),
        (
            "doubts_settled",
            "SELECT count(*) FROM esp_interventions WHERE operation = 'settle-execution'",
        ),
        (
            "marks_purged",
            "SELECT (SELECT count(*) FROM effects WHERE account >= 3000)
                - (SELECT count(*) FROM esp_inbox WHERE source = 'urn:esp:bank:bank.fees')",
        ),
    ];
    let mut exercised = Exercised::new();
    for (name, query) in COUNTS {
        exercised.insert(name, count(world, query).await?);
    }
    Ok(exercised)
}

pub(super) fn print(
    seed: u64,
    history: &History,
    exercised: &Exercised,
    faults: &[&str],
    violations: &[Violation],
) {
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
        "executions": history.executions().count(),
        "calls": history.calls.len(),
        "outcomes": history.outcomes.len(),
        "receipts": history.receipts.len(),
        "notices": history.notices.len(),
        "called_off": history.called_off.len(),
        "faults": faults.len(),
        "failovers_and_restores": history.chronicle.setbacks.len(),
        "exercised": exercised,
        "excused": excused(history),
        "fault_kinds": fault_kinds,
        "violations": violations.len(),
        "violation_kinds": violation_kinds,
    });
    println!("{line}");
}
