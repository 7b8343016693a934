//! What a verification reports.

use std::fmt;

use chrono::{DateTime, Utc};
use esp_core::__private::labels;
use esp_core::EventRef;

use crate::evidence::archive::Head;

const LISTED: usize = 1000;

/// The state of an archive.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// How many entries were checked: events, erasures, holds and releases.
    pub entries: u64,
    /// How many of them are events that were erased on the record.
    pub erased: u64,
    /// How many of them are not sealed yet. Such an entry could be removed without a trace.
    pub unsealed: u64,
    /// When the oldest of those was archived.
    pub unsealed_since: Option<DateTime<Utc>>,
    /// Where the chain ends.
    pub head: Head,
    /// The first 1,000 things that are wrong.
    pub findings: Vec<Finding>,
    /// How many more there are.
    pub omitted: u64,
}

impl Verification {
    pub(super) fn new() -> Self {
        Self {
            entries: 0,
            erased: 0,
            unsealed: 0,
            unsealed_since: None,
            head: Head::EMPTY,
            findings: Vec::new(),
            omitted: 0,
        }
    }

    pub(super) fn find(&mut self, finding: Finding) {
        if self.findings.len() < LISTED {
            self.findings.push(finding);
        } else {
            self.omitted += 1;
        }
    }
}

/// Something that is wrong with an archive.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What.
    pub damage: Damage,
    /// The `id` of the row in `esp_archive`, unless nothing is left that tells it.
    pub entry: Option<i64>,
    /// The event that the row names.
    pub event: Option<EventRef>,
    /// The place in the chain, from 1. Of several that are gone, it is the first.
    pub position: Option<i64>,
}

impl Finding {
    pub(super) fn at(position: i64, damage: Damage) -> Self {
        Self {
            damage,
            entry: None,
            event: None,
            position: Some(position),
        }
    }
}

/// The ways in which an archive can be wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Damage {
    /// The entry does not match its digest.
    EntryAltered,
    /// Its body or its links do not match their digest.
    BodyAltered,
    /// Its body is gone or is marked as gone, and no erasure or release lists it.
    BodyRemoved,
    /// An erasure or a release lists it, but it has its body or has lost its mark.
    BodyRestored,
    /// A body or links are stored under an id that no entry has.
    BodyOrphaned,
    /// Its schema is gone or was changed. Only the first entry with that schema is named.
    SchemaAltered,
    /// The chain has a gap.
    EntryRemoved,
    /// The entry is not the one that was sealed in its place.
    ChainBroken,
    /// The chain differs from an exported head: something at or before this place was rewritten.
    ChainRewritten,
    /// The chain is shorter than an exported head.
    TailRemoved,
}

labels!(Damage {
    EntryAltered = "entry-altered",
    BodyAltered = "body-altered",
    BodyRemoved = "body-removed",
    BodyRestored = "body-restored",
    BodyOrphaned = "body-orphaned",
    SchemaAltered = "schema-altered",
    EntryRemoved = "entry-removed",
    ChainBroken = "chain-broken",
    ChainRewritten = "chain-rewritten",
    TailRemoved = "tail-removed",
});

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = [
            self.entry.map(|id| format!("entry {id}")),
            self.position.map(|place| format!("position {place}")),
            self.event.as_ref().map(|event| format!("event {event}")),
        ];
        let what = match self.damage {
            Damage::EntryAltered => "the row was altered",
            Damage::BodyAltered => "its body or its links were altered",
            Damage::BodyRemoved => "its body was removed off the record",
            Damage::BodyRestored => "its erasure or release was undone",
            Damage::BodyOrphaned => "there is no such entry, yet it has a body or links",
            Damage::SchemaAltered => "its schema was altered or removed",
            Damage::EntryRemoved => "the entry that was sealed here is gone",
            Damage::ChainBroken => "it is not the entry that was sealed here",
            Damage::ChainRewritten => "the chain up to here is not the one that was exported",
            Damage::TailRemoved => {
                "an exported head vouches for entries from here on, which are gone"
            }
        };
        let places: Vec<_> = places.into_iter().flatten().collect();
        write!(f, "{}: {what}", places.join(", "))
    }
}
