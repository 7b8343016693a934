//! What a trace finds, and the order in which it is told.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, Utc};
use esp_core::__private::labels;
use esp_core::{EventClass, EventRef};

use super::Relation;

/// The events that led to one event and followed from it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Story {
    /// The event that was asked about.
    pub event: EventRef,
    /// Each after those that it refers to. Where that leaves a choice, facts come first, and then
    /// proposals, rulings, executions and revisions.
    pub steps: Vec<Step>,
    /// Whether the limit left events out.
    pub cut_short: bool,
}

impl Story {
    /// Whether nothing was left out, erased, or named but not found. An erased event has lost its
    /// links, so it is in the story only if another refers to it.
    pub fn is_complete(&self) -> bool {
        let is_whole = |step: &Step| {
            step.content.is_some()
                && step
                    .links
                    .iter()
                    .all(|link| matches!(link.target, Target::Kept | Target::Foreign))
        };
        !self.cut_short && self.steps.iter().all(is_whole)
    }
}

/// One event of a story, in the newest major version that the archive has.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Step {
    /// Its entry in the archive.
    pub entry: i64,
    /// Its source and id.
    pub event: EventRef,
    /// Its type.
    pub event_type: String,
    /// Its class.
    pub class: EventClass,
    /// When its owner wrote it down.
    pub recorded_at: DateTime<Utc>,
    /// What it says, or `None` if it was erased.
    pub content: Option<Content>,
    /// The events that it refers to. An erased event has lost these too.
    pub links: Vec<Link>,
}

/// What an event says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Content {
    /// Its CloudEvents attributes, by name.
    pub attributes: BTreeMap<String, String>,
    /// Its data, as one line of JSON.
    pub data: String,
    /// Whether its sensitive fields are masked. Only an Avro schema says which those are.
    pub is_masked: bool,
    /// The principal whose signature was verified when it was archived.
    pub signed_by: Option<String>,
}

/// A reference from one event to another. It is that event's own claim.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// How the two stand.
    pub relation: Relation,
    /// The other's source. A cause is named by its id alone, so it has one only if it was found.
    pub source: Option<String>,
    /// The other's id.
    pub id: String,
    /// What the archive has of it.
    pub target: Target,
}

impl Link {
    /// The other event, if the archive has an entry for it.
    pub(super) fn found(&self) -> Option<EventRef> {
        let is_found = matches!(self.target, Target::Kept | Target::Erased);
        let source = self.source.as_ref().filter(|_| is_found)?;
        Some(EventRef::new(source, &self.id))
    }
}

/// What an archive has of an event that another refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// All of it.
    Kept,
    /// Its entry, but not its body.
    Erased,
    /// Nothing.
    Missing,
    /// Nothing, because it is the foreign record that the event was translated from.
    Foreign,
    /// Events from several sources have that id, so none of them is followed.
    Ambiguous,
}

labels!(Target {
    Kept = "kept",
    Erased = "erased",
    Missing = "missing",
    Foreign = "foreign",
    Ambiguous = "ambiguous",
});

/// No clock decides the order. Links are claims, so they may even form a circle.
pub(super) fn in_order(mut steps: Vec<Step>) -> Vec<Step> {
    steps.sort_by_key(|step| (stage(step.class), step.entry));
    let mut untold: HashSet<_> = steps.iter().map(|step| step.event.clone()).collect();
    let causes = |step: &Step| step.links.iter().filter_map(Link::found).collect();
    let mut waiting: Vec<(Vec<_>, _)> = steps.into_iter().map(|it| (causes(&it), it)).collect();
    let mut told = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |(causes, _): &(Vec<_>, _)| !causes.iter().any(|it| untold.contains(it));
        let (_, step) = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
        untold.remove(&step.event);
        told.push(step);
    }
    told
}

fn stage(class: EventClass) -> u8 {
    match class {
        EventClass::ProposedAction => 1,
        EventClass::AdmissibilityOutcome => 2,
        EventClass::ExecutionOutcome => 3,
        EventClass::Revision => 4,
        _ => 0,
    }
}
