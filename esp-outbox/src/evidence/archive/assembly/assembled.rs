//! Assembled evidence.

use std::any::TypeId;
use std::fmt;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use esp_core::{Event, EventRef, Metadata, Ruling};
use sha2::{Digest, Sha256};

use super::select::{Read, Selected, Selection};
use super::wants::Want;
use super::{Lack, Need};

/// What was known of one subject at one moment, as far as an [`Intent`](super::Intent) asks.
pub struct Assembled {
    intent: String,
    subject: String,
    as_of: DateTime<Utc>,
    parts: Vec<(TypeId, Need, Vec<Selected>)>,
    missing: Vec<Missing>,
}

/// An event in the evidence, and how far it can be relied on.
pub struct Qualified<'a, E> {
    data: &'a E,
    metadata: &'a Metadata,
    selected: &'a Selected,
    need: Need,
}

/// Something that an intent needs, and that the evidence does not have.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missing {
    /// The type of event.
    pub event_type: &'static str,
    /// What is wrong.
    pub lack: Lack,
}

impl Assembled {
    pub(super) fn new(intent: &str, subject: &str, as_of: DateTime<Utc>) -> Self {
        Self {
            intent: intent.into(),
            subject: subject.into(),
            as_of,
            parts: Vec::new(),
            missing: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, want: &Want, Selection { events, hidden }: Selection) {
        let newest = events.iter().find(|it| it.data().is_some());
        let newest = newest.map(|it| (it.age, it.is_authoritative));
        let (lack, event_type) = (hidden.or(want.need.lack(newest)), want.contract.name());
        (self.missing).extend(lack.map(|lack| Missing { event_type, lack }));
        self.parts.push((want.rust_type, want.need, events));
    }

    /// The events of one type, newest first. Corrections are applied, and retracted ones left out.
    pub fn events<E: Event>(&self) -> impl Iterator<Item = Qualified<'_, E>> {
        let parts = self.parts.iter().filter(|it| it.0 == TypeId::of::<E>());
        parts.flat_map(|(_, need, events)| {
            events.iter().filter_map(|selected| {
                Some(Qualified {
                    data: selected.data()?.downcast_ref()?,
                    metadata: selected.event.view()?.0,
                    selected,
                    need: *need,
                })
            })
        })
    }

    /// What the intent needs and did not get. It is complete if this is empty.
    pub fn missing(&self) -> &[Missing] {
        &self.missing
    }

    /// The moment that it describes.
    pub fn as_of(&self) -> DateTime<Utc> {
        self.as_of
    }

    /// Every event and revision that it rests on, retractions included.
    pub fn evidence(&self) -> impl Iterator<Item = &EventRef> {
        self.reads().filter_map(|it| Some(it.view()?.0.identity()))
    }

    /// `sha256:<hex>` of the intent's name, the subject, the moment, what is missing, and the
    /// archive's digest of each piece of evidence. Those are salted, so it gives away no data.
    pub fn digest(&self) -> String {
        let (as_of, mut digest) = (self.moment(), Sha256::new());
        let missing = self
            .missing
            .iter()
            .map(|it| [it.event_type, it.lack.as_str()]);
        let texts = [&*self.intent, &self.subject, &as_of].into_iter();
        let texts = texts.chain(missing.flatten()).map(str::as_bytes);
        for part in texts.chain(self.reads().map(|it| &*it.digest)) {
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        }
        format!("sha256:{}", hex::encode(digest.finalize()))
    }

    /// Records in `ruling` that it rests on this evidence. An intent's
    /// [evaluator](super::Intent::evaluator) does this by itself.
    pub fn support(&self, ruling: Ruling) -> Ruling {
        let intent = &self.intent;
        (self.evidence().cloned().fold(ruling, Ruling::evidence))
            .context(format!("{intent}.as-of"), self.moment())
            .context(format!("{intent}.digest"), self.digest())
    }

    fn reads(&self) -> impl Iterator<Item = &Read> {
        let selected = self.parts.iter().flat_map(|(_, _, events)| events);
        selected.flat_map(Selected::reads)
    }

    fn moment(&self) -> String {
        self.as_of.to_rfc3339_opts(SecondsFormat::Micros, true)
    }
}

impl<'a, E> Qualified<'a, E> {
    /// The event, as corrected.
    pub fn data(&self) -> &'a E {
        self.data
    }

    /// The original's envelope, with its class, its authority and its actor.
    pub fn metadata(&self) -> &'a Metadata {
        self.metadata
    }

    /// The envelope of the correction that was applied, if there was one.
    pub fn correction(&self) -> Option<&'a Metadata> {
        Some(self.selected.revision.as_ref()?.view()?.0)
    }

    /// Whether it counts as authoritative for the intent's purpose, and so does its correction.
    pub fn is_authoritative(&self) -> bool {
        self.selected.is_authoritative
    }

    /// How long before the evidence's moment it occurred.
    pub fn age(&self) -> Duration {
        self.selected.age
    }

    /// Whether that is within its need's [limit](Need::fresh_for).
    pub fn is_fresh(&self) -> bool {
        self.need.is_fresh(self.age())
    }
}

impl Lack {
    /// It goes into digests, so it must never change.
    fn as_str(&self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Stale => "stale",
            Self::NotAuthoritative => "not authoritative",
            Self::Unreadable(_) => "unreadable",
            Self::HeldUp => "held up among the dead letters",
        }
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.event_type, self.lack.as_str())?;
        match &self.lack {
            Lack::Unreadable(refusal) => write!(f, " ({refusal})"),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Assembled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Assembled")
            .field("intent", &self.intent)
            .field("as_of", &self.as_of)
            .field("evidence", &Vec::from_iter(self.evidence()))
            .field("missing", &self.missing)
            .finish_non_exhaustive()
    }
}

impl<E> fmt::Debug for Qualified<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Qualified")
            .field("event", self.metadata.identity())
            .field("age", &self.age())
            .field("is_authoritative", &self.is_authoritative())
            .finish_non_exhaustive()
    }
}
