//! What handlers send on: a reaction's receipts, a ruler's rulings and an effect's notices.
//! Each may be sent any number of times, but is sent, and always under one id.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::events::{against, order_of};
use crate::history::{Emission, History, Number, Sighting};

/// One kind of emission.
struct Flow<'a> {
    what: &'static str,
    /// The events that call for one.
    due: HashSet<Number>,
    /// The ids that each cause's emissions had.
    ids: HashMap<Number, BTreeSet<&'a str>>,
}

fn flows(history: &History) -> [Flow<'_>; 3] {
    fn flow<'a>(
        what: &'static str,
        due: HashSet<Number>,
        sent: impl Iterator<Item = (Number, &'a String)>,
    ) -> Flow<'a> {
        let mut ids: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (cause, id) in sent {
            ids.entry(cause).or_default().insert(id.as_str());
        }
        Flow { what, due, ids }
    }
    let receipts = history.receipts.iter().map(|it| (it.cause, &it.id));
    let notices = history.notices.iter().map(|it| (it.cause, &it.id));
    let rulings = history.rulings.iter().map(|(id, it)| (it.proposal, id));
    let with_receipt = history.receipts.iter().map(|it| it.cause).collect();
    [
        flow("receipt", history.billed.clone(), receipts),
        flow("notice", with_receipt, notices),
        flow("ruling", history.proposals.clone(), rulings),
    ]
}

pub(super) fn missing(history: &History) -> Vec<String> {
    let mut found = Vec::new();
    for Flow { what, due, ids } in flows(history) {
        let lacking = due.iter().filter(|cause| !ids.contains_key(cause));
        found.extend(lacking.map(|cause| format!("event {cause} has no {what}")));
    }
    found
}

pub(super) fn uncaused(history: &History) -> Vec<String> {
    let mut found = Vec::new();
    for Flow { what, due, ids } in flows(history) {
        let stray = ids.keys().filter(|cause| !due.contains(cause));
        found
            .extend(stray.map(|cause| format!("nothing in Kafka calls for the {what} of {cause}")));
    }
    found
}

pub(super) fn second_identities(history: &History) -> Vec<String> {
    let mut found = Vec::new();
    for Flow { what, ids, .. } in flows(history) {
        let mut causes = HashMap::new();
        for (cause, ids) in ids {
            if ids.len() > 1 {
                found.push(format!("the {what} of event {cause} has the ids {ids:?}"));
            }
            let others = ids.iter().filter_map(|id| causes.insert(*id, cause));
            found.extend(others.map(|other| format!("{cause} and {other} share a {what}'s id")));
        }
    }
    found
}

pub(super) fn out_of_order(history: &History) -> Vec<String> {
    let sightings = |emissions: &[Emission]| {
        Vec::from_iter(emissions.iter().map(|it| Sighting {
            number: it.cause,
            account: it.account,
        }))
    };
    let (receipts, notices) = (sightings(&history.receipts), sightings(&history.notices));
    let mut found = against(&order_of(&history.log), "the receipts", &receipts);
    found.extend(against(&order_of(&receipts), "the notices", &notices));
    found
}
