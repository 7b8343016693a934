//! A contract says what happened, and not how the owner's database stores it.

use super::{word_among, words};
use crate::estate::Estate;
use crate::finding::listed;
use crate::judge::entry::Entry;
use crate::model::Event;

const RULE: &str = "database-leakage";

/// What Debezium adds to a row when it flattens a change.
const CAPTURE_FIELDS: &[&str] = &["__op", "__deleted", "__table", "__lsn", "__source_ts_ms"];
/// With their words run together, so that any case style matches.
const BOOKKEEPING: &[&str] = &[
    "createdat",
    "updatedat",
    "modifiedat",
    "deletedat",
    "isdeleted",
    "rowid",
    "rowversion",
    "lockversion",
    "xmin",
];
const DATABASE_WORDS: &[&str] = &["binlog", "cdc", "dbo", "debezium", "tbl"];
const ROW_VERBS: &[&str] = &["inserted", "upserted"];

pub(super) fn findings(estate: &Estate<'_>) -> Vec<Entry> {
    let mut found = Vec::new();
    for stream in estate.streams.values() {
        let topic = &stream.product.topic;
        if is_table_name(topic) {
            found.push(Entry::note(
                RULE,
                topic,
                "it is named like a table or a feed of its changes",
            ));
        }
        let events = stream.events();
        found.extend(events.filter_map(|event| change_record(event).or_else(|| row(event))));
    }
    found
}

/// Debezium names a PostgreSQL table's topic `<server>.public.<table>`.
fn is_table_name(topic: &str) -> bool {
    let segments: Vec<_> = topic.split('.').collect();
    matches!(segments.as_slice(), [_, "public", table] if *table != "events")
        || word_among(topic, DATABASE_WORDS).is_some()
}

fn change_record(event: &Event) -> Option<Entry> {
    let names: Vec<_> = event.schema.outline().map(|(name, _)| name).collect();
    let envelopes = [["before", "after", "op"], ["after", "source", "ts_ms"]];
    let envelope = envelopes
        .into_iter()
        .find(|it| it.iter().all(|name| names.contains(name)));
    let flattened = names
        .iter()
        .copied()
        .filter(|name| CAPTURE_FIELDS.contains(name));
    let signs: Vec<_> = envelope.into_iter().flatten().chain(flattened).collect();
    (!signs.is_empty()).then(|| {
        let message = "it is a database change record: publish what happened in the business";
        let evidence = format!("{} has the fields {}", event.version, listed(signs));
        Entry::error(RULE, &event.name, message).showing([evidence])
    })
}

/// One sign is chance, so it takes three columns, or one and a verb of SQL.
fn row(event: &Event) -> Option<Entry> {
    let is_column = |name: &&str| {
        let words = words(name);
        BOOKKEEPING.contains(&words.concat().as_str())
            || words.iter().any(|it| it == "fk" || it == "pk")
    };
    let columns: Vec<_> = event
        .schema
        .outline()
        .map(|(name, _)| name)
        .filter(is_column)
        .collect();
    let enough = if word_among(&event.name, ROW_VERBS).is_some() {
        1
    } else {
        3
    };
    (columns.len() >= enough).then(|| {
        let evidence = format!("{} has the fields {}", event.version, listed(columns));
        Entry::note(RULE, &event.name, "it looks like a table's row").showing([evidence])
    })
}
