//! Which known consumers a change breaks.

use std::collections::BTreeSet;

use chrono::NaiveDate;

use super::change::Misleads;
use crate::estate::{Estate, Reader};
use crate::finding::listed;
use crate::judge::Acceptances;
use crate::judge::entry::Entry;
use crate::judge::obstacles::{Obstacle, SUNSET, obstacles};
use crate::model::{Consumer, Context, Event, Read};

/// A failed change that would not stop a consumer, but would make it wrong.
pub(super) struct Harm<'a> {
    /// In the old catalog, which is what consumers were built against.
    pub(super) source: String,
    /// `None` for the whole product.
    pub(super) event: Option<&'a Event>,
    pub(super) misleads: Misleads,
    pub(super) what: String,
}

impl Harm<'_> {
    /// Whoever takes a whole product takes every field of every event.
    fn misleads(&self, consumer: &Consumer) -> bool {
        (consumer.reads_whole(&self.source) && !matches!(self.misleads, Misleads::Nobody))
            || consumer.reads.iter().any(|read| self.reaches(read))
    }

    fn reaches(&self, read: &Read) -> bool {
        let is_read = read.source == self.source
            && self.event.is_none_or(|it| it.identity() == read.identity());
        is_read
            && match (&self.misleads, self.event) {
                (Misleads::Nobody, _) => false,
                (Misleads::ReadersOf(type_name, field), Some(event)) => {
                    let pairs = read.schema.counterparts(&event.schema);
                    (pairs.iter()).any(|it| it.earlier.id() == (type_name, field.as_deref()))
                }
                _ => true,
            }
    }
}

pub(super) fn broken(
    (before, after): (&Estate<'_>, &Estate<'_>),
    harms: &[Harm<'_>],
    acceptances: &Acceptances,
    today: NaiveDate,
) -> Vec<Entry> {
    let broken = after.readers.iter().filter_map(|reader| {
        let consumer = reader.consumer;
        let added = added_obstacles((before, after), reader, today);
        let mut evidence = Vec::new();
        for obstacle in &added {
            evidence.push(obstacle.message.clone());
            evidence.extend(obstacle.evidence.iter().map(|line| format!("  {line}")));
        }
        let harms = harms.iter().filter(|harm| harm.misleads(consumer));
        evidence.extend(harms.map(|harm| harm.what.clone()));
        if evidence.is_empty() {
            return None;
        }
        let Context { team, contact, .. } = reader.context;
        let message = format!("it would break: tell {team} ({contact})");
        let entry = Entry::error("consumer-breaks", reader, message);
        let entry = entry.showing(evidence);
        // Harm ends when its change is cured or accepted, so it has no token of its own.
        let causes: BTreeSet<_> = added
            .iter()
            .map(|it| format!("{}/{}", it.rule, it.about))
            .collect();
        Some(match causes.is_empty() {
            true => entry,
            false => entry.about(listed(causes)).unless_in(acceptances),
        })
    });
    broken.collect()
}

/// What was wrong before is not this change's doing; `esp lint` reports it.
fn added_obstacles<'a>(
    (before, after): (&Estate<'_>, &Estate<'_>),
    reader: &Reader<'a>,
    today: NaiveDate,
) -> Vec<Obstacle<'a>> {
    let (old, mut new) = (
        obstacles(before, reader, today),
        obstacles(after, reader, today),
    );
    new.retain(|new| {
        !old.iter()
            .filter(|old| old.source == new.source)
            .any(|old| {
                let is_same = (old.rule, old.about) == (new.rule, new.about)
                    && new.evidence.iter().all(|line| old.evidence.contains(line));
                is_same || old.rule == SUNSET
            })
    });
    new
}
