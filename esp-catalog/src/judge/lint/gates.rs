//! A proposal cannot be taken for a fact, and reaches its executor only through a gate.

use std::collections::{BTreeMap, BTreeSet};

use esp_core::EventClass;

use crate::estate::Estate;
use crate::finding::listed;
use crate::judge::entry::Entry;
use crate::model::{Action, Event, Name};

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let (mut found, mut proposed) = (Vec::new(), BTreeMap::new());
    for stream in estate.streams.values() {
        let (proposals, facts): (Vec<&Event>, Vec<&Event>) = stream
            .events()
            .partition(|event| event.class == EventClass::ProposedAction);
        if !proposals.is_empty() && !facts.is_empty() {
            let message =
                "it carries proposals beside facts, and a sink connector would not tell them apart";
            let evidence = [("proposals", &proposals), ("facts", &facts)].map(|(kind, events)| {
                format!("{kind}: {}", listed(events.iter().map(|it| &it.name)))
            });
            found.push(
                Entry::error("proposals-beside-facts", &stream.product.topic, message)
                    .showing(evidence),
            );
        }
        for proposal in proposals {
            match &proposal.action {
                Some(action) => {
                    proposed.entry(&action.name).or_insert(action);
                }
                None => {
                    let message = "it is a proposal that names no action, so no gate can take it";
                    found.push(Entry::error("no-gate", &proposal.name, message));
                }
            }
        }
    }
    let mut executed = BTreeMap::<_, BTreeSet<_>>::new();
    for catalog in &estate.catalogs {
        executed
            .entry(&catalog.context.name)
            .or_default()
            .extend(catalog.consumers.iter().flat_map(|it| &it.executes));
    }
    found.extend(
        proposed
            .into_values()
            .filter_map(|action| ungated(action, executed.get(&action.executor.name))),
    );
    found
}

/// `executed` is what its executor's gates take, if the executor has a catalog.
fn ungated(action: &Action, executed: Option<&BTreeSet<&Name>>) -> Option<Entry> {
    let executor = &action.executor.name;
    let Some(executed) = executed else {
        let message =
            format!("it is proposed, and no catalog of its executor {executor} shows a gate");
        return Some(Entry::note("no-gate", &action.name, message));
    };
    (!executed.contains(&action.name)).then(|| {
        let message =
            format!("it is proposed, and no consumer of {executor} executes it through a gate");
        Entry::error("no-gate", &action.name, message)
    })
}
