//! The promises, as functions of a history.

mod emissions;
mod events;
mod executions;
mod outcomes;
mod proposals;
mod window;

use serde::Serialize;

use crate::chronicle::{SECOND, Time};
use crate::history::{Fate, History};

/// Which promise was broken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A committed event is not in Kafka, or not in the database.
    Lost,
    /// An event that was not committed is in Kafka, in the database, or had an effect.
    Leaked,
    /// A subject's first copies are not in commit order, or what they caused is not in theirs.
    Reordered,
    /// An event in Kafka had no effect.
    MissingEffect,
    /// An event had several effects.
    DuplicateEffect,
    /// An event in Kafka has no receipt or ruling there, or a receipt no notice.
    MissingEmission,
    /// What was emitted again has another id, so that nobody can tell it for a copy.
    SecondIdentity,
    /// An action was executed several times, or the provider was called again.
    SecondExecution,
    /// An action was executed with no published ruling that admits it.
    UnruledExecution,
    /// An admitted action was neither executed, declined nor called off.
    MissingExecution,
    /// An execution's end is not in the ledger, or not in Kafka.
    MissingOutcome,
    /// The ledger, an outcome and what really happened disagree.
    WrongOutcome,
    /// A proposal in Kafka has no end there.
    MissingEnd,
    /// A timer did not fire, fired under two ids, or fired though it was cancelled.
    WrongTimer,
    /// More was paid than a budget allows.
    Overspent,
    /// Work was left after healing.
    Undrained,
    /// Something stayed a dead letter or was parked, though no work here fails for good.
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
    let checks: [(Kind, Check); 24] = [
        (Kind::Lost, events::lost),
        (Kind::Leaked, events::leaked),
        (Kind::Leaked, emissions::uncaused),
        (Kind::Reordered, events::published_out_of_order),
        (Kind::Reordered, events::applied_out_of_order),
        (Kind::Reordered, emissions::out_of_order),
        (Kind::MissingEffect, events::missing_effects),
        (Kind::DuplicateEffect, events::duplicate_effects),
        (Kind::MissingEmission, emissions::missing),
        (Kind::SecondIdentity, emissions::second_identities),
        (Kind::SecondIdentity, outcomes::second_identities),
        (Kind::SecondExecution, executions::second_credits),
        (Kind::SecondExecution, executions::second_calls),
        (Kind::UnruledExecution, executions::unruled),
        (Kind::MissingExecution, executions::missing),
        (Kind::MissingOutcome, outcomes::missing),
        (Kind::WrongOutcome, outcomes::wrong),
        (Kind::WrongOutcome, proposals::wrongly_executed),
        (Kind::MissingEnd, proposals::unended),
        (Kind::WrongTimer, proposals::wrong_timers),
        (Kind::Overspent, proposals::overspent),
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

/// The longest that a commit is taken to come after it was noted, when nobody saw it end.
/// It is well over any freeze.
const LONGEST_COMMIT: Time = 15 * SECOND;

/// What would have been a violation, had the database not gone back just then.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Excused {
    /// Events whose commit was acknowledged, and which the database no longer has.
    pub forgotten_events: usize,
    /// Events in Kafka whose transaction the database no longer has.
    pub orphaned_events: usize,
    /// Outcomes in Kafka whose execution the ledger no longer has.
    pub orphaned_outcomes: usize,
    /// Calls that were made again in the window where only the idempotency key protects.
    pub repeated_calls: usize,
}

/// Counts all that [`check`] lets pass.
pub fn excused(history: &History) -> Excused {
    let forgotten = events::forgotten(history);
    let acknowledged = |number| history.fates.get(number) == Some(&Fate::Committed);
    Excused {
        forgotten_events: forgotten.iter().filter(|it| acknowledged(*it)).count(),
        orphaned_events: (forgotten.intersection(&events::numbers(&history.log))).count(),
        orphaned_outcomes: outcomes::orphaned(history),
        repeated_calls: executions::excused_calls(history),
    }
}

fn undrained(history: &History) -> Vec<String> {
    (history.backlog.iter())
        .map(|(place, amount)| format!("{amount} left for {place}"))
        .collect()
}

fn no_progress(history: &History) -> Vec<String> {
    let counts = [
        ("no event had an effect", history.effects.len()),
        ("no action was executed", history.executions().count()),
    ];
    let lacking = counts.into_iter().filter(|(_, count)| *count == 0);
    lacking.map(|(what, _)| what.to_owned()).collect()
}
