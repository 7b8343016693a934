//! Actions: each that was admitted runs, once, and no other does.

use std::collections::{HashMap, HashSet};

use super::window;
use crate::history::{Call, End, History, Status};

pub(super) fn second_credits(history: &History) -> Vec<String> {
    let mut seen = HashSet::new();
    (history.credits.iter())
        .filter(|credit| !seen.insert(&credit.key))
        .map(|again| format!("{} ran again, under ruling {}", again.key, again.ruling))
        .collect()
}

/// Each call that should not have been made, with the earlier calls that say so. Only a decline
/// leaves a key free, and then only for another ruling.
fn repeats(history: &History) -> Vec<(&Call, Vec<&Call>)> {
    let mut calls = Vec::from_iter(&history.calls);
    calls.sort_by_key(|call| call.span.start);
    let (mut found, mut by_key) = (Vec::new(), HashMap::<_, Vec<&Call>>::new());
    for call in calls {
        let earlier = by_key.entry(&call.execution.key).or_default();
        let forbids = |first: &&Call| first.is_paid || first.execution == call.execution;
        let firsts = Vec::from_iter(earlier.iter().copied().filter(forbids));
        if !firsts.is_empty() {
            found.push((call, firsts));
        }
        earlier.push(call);
    }
    found
}

pub(super) fn second_calls(history: &History) -> Vec<String> {
    let unexcused = repeats(history).into_iter().filter_map(|(again, firsts)| {
        let first = (firsts.into_iter()).find(|first| !window::covers(history, first, again))?;
        Some(format!("{again:?} repeats {first:?}"))
    });
    unexcused.collect()
}

pub(super) fn excused_calls(history: &History) -> usize {
    repeats(history).len() - second_calls(history).len()
}

pub(super) fn unruled(history: &History) -> Vec<String> {
    let admits = |ruling| history.admitted.get(&history.rulings.get(ruling)?.proposal);
    let called = history.calls.iter().map(|call| &call.execution);
    (history.credits.iter().chain(called))
        .filter(|execution| admits(&execution.ruling) != Some(&execution.key))
        .map(|it| format!("{} ran, and ruling {} does not admit it", it.key, it.ruling))
        .collect()
}

pub(super) fn missing(history: &History) -> Vec<String> {
    let called = history.calls.iter().map(|call| &call.execution);
    // A gate that wakes after a call's deadline fails it, and the provider never hears of it.
    let too_late = (history.ledger.iter())
        .filter(|entry| entry.is_outside && entry.status == Some(Status::Failed))
        .map(|entry| &entry.execution);
    let ended = history.credits.iter().chain(called).chain(too_late);
    let ended: HashSet<_> = ended.map(|it| &it.key).chain(&history.called_off).collect();
    let is_withheld = |proposal| {
        history
            .ends
            .get(proposal)
            .is_some_and(|it| it.contains(&End::Withheld))
    };
    let admitted = history
        .admitted
        .iter()
        .filter(|(proposal, _)| !is_withheld(*proposal));
    let admitted: HashSet<_> = admitted.map(|(_, key)| key).collect();
    (admitted.difference(&ended))
        .map(|key| format!("{key} was admitted and never ran"))
        .collect()
}
