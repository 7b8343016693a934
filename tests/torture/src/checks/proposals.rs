//! Proposals: each ends, its timer fires once or is cancelled, and together they keep to their budget.

use std::collections::{HashMap, HashSet};

use crate::history::{BUDGET, Call, End, History, budget_of};

pub(super) fn unended(history: &History) -> Vec<String> {
    let unended = history
        .proposals
        .iter()
        .filter(|it| !history.ends.contains_key(it));
    unended
        .map(|proposal| format!("proposal {proposal} has no end"))
        .collect()
}

pub(super) fn wrongly_executed(history: &History) -> Vec<String> {
    let done: HashSet<_> = history.executions().map(|it| &it.key).collect();
    let executed = history
        .ends
        .iter()
        .filter(|(_, ends)| ends.contains(&End::Executed));
    (executed.filter(|(proposal, _)| {
        history
            .admitted
            .get(proposal)
            .is_none_or(|key| !done.contains(key))
    }))
    .map(|(proposal, _)| {
        format!("proposal {proposal} ended as executed, which is not what happened")
    })
    .collect()
}

pub(super) fn wrong_timers(history: &History) -> Vec<String> {
    let mut ids = HashMap::<_, HashSet<_>>::new();
    for copy in &history.retractions {
        ids.entry(copy.cause).or_default().insert(&copy.id);
    }
    let fired = |proposal| ids.get(proposal).map_or(0, HashSet::len);
    (history
        .timers
        .iter()
        .filter(|(proposal, is_cancelled)| fired(*proposal) != usize::from(!**is_cancelled)))
    .map(|(proposal, _)| format!("the timer of {proposal} fired {} times", fired(proposal)))
    .collect()
}

/// A payment whose intent the database may have lost is left out: it may have gone unnoticed.
pub(super) fn overspent(history: &History) -> Vec<String> {
    let counts = |call: &&Call| call.is_paid && !history.chronicle.may_have_undone(&call.span);
    let mut spent = HashMap::<_, i64>::new();
    for call in history.calls.iter().filter(counts) {
        *spent.entry(budget_of(&call.execution.key)).or_default() += call.cents;
    }
    (spent.into_iter().filter(|(_, cents)| *cents > BUDGET))
        .map(|(budget, cents)| format!("{cents} cents were paid under {budget}"))
        .collect()
}
