//! An event's key is one of its fields. Only a catalog that was written by hand gets this wrong.

use crate::estate::Estate;
use crate::judge::entry::Entry;

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let events = estate.streams.values().flat_map(|stream| stream.events());
    // Library-defined content need not hold the field that its key came from.
    let own = events.filter(|event| event.action.is_none() && event.revises.is_none());
    own.filter(|event| event.schema.outline().all(|(field, _)| field != event.key))
        .map(|event| {
            let message = format!("its key is {:?}, and it has no such field", event.key);
            Entry::error("unknown-key", &event.name, message)
        })
        .collect()
}
