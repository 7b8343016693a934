//! The attributes of an event.

use std::borrow::Cow;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::{Actor, EventRef, Evidence};
use crate::contract::{Classification, EventClass, Version, labels};
use crate::signing::Key;
use crate::transport::Record;

/// How an event stands to the truth that it reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Authority {
    /// The owner of the facts published it.
    Authoritative,
    /// It was computed from other events.
    Derived,
    /// It was formed from a legacy record or a database change.
    Translated,
}

labels!(Authority {
    Authoritative = "authoritative",
    Derived = "derived",
    Translated = "translated",
});

/// All that travels with an event's data: its CloudEvents attributes, typed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metadata {
    pub(crate) identity: EventRef,
    pub(crate) event_type: Cow<'static, str>,
    pub(crate) subject: String,
    pub(crate) class: EventClass,
    pub(crate) version: Version,
    pub(crate) authority: Authority,
    pub(crate) actor: Actor,
    pub(crate) occurred_at: DateTime<Utc>,
    pub(crate) recorded_at: DateTime<Utc>,
    pub(crate) classification: Classification,
    pub(crate) expires_at: Option<DateTime<Utc>>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) causation_id: Option<String>,
    pub(crate) traceparent: Option<String>,
    pub(crate) tracestate: Option<String>,
    pub(crate) origin: Option<String>,
    pub(crate) sequence: Option<u64>,
    pub(crate) sequence_epoch: u32,
    pub(crate) evidence: Vec<Evidence>,
    pub(crate) lineage: Vec<EventRef>,
    pub(crate) processing_version: Option<String>,
    pub(crate) revises: Option<String>,
    pub(crate) majors: Vec<u32>,
    pub(crate) extensions: BTreeMap<String, String>,
    pub(crate) signed_by: Option<Key>,
}

impl Metadata {
    pub(crate) const ON_BEHALF_OF: &str = "onbehalfof";

    /// The event's source and id.
    pub fn identity(&self) -> &EventRef {
        &self.identity
    }

    /// The event type, such as `com.acme.order.placed`.
    pub fn event_type(&self) -> &str {
        &self.event_type
    }

    /// What the event is about.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Its class.
    pub fn class(&self) -> EventClass {
        self.class
    }

    /// The contract version in which it was written.
    pub fn version(&self) -> Version {
        self.version
    }

    /// How it stands to the truth that it reports.
    pub fn authority(&self) -> Authority {
        self.authority
    }

    /// Who caused it.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// For whom its actor [says that it acts](crate::Draft::on_behalf_of).
    pub fn on_behalf_of(&self) -> Option<Actor> {
        let text = self.extensions.get(Self::ON_BEHALF_OF)?;
        Some(Actor::parse(text).unwrap_or_else(|| Actor::human(text)))
    }

    /// When it happened. Order comes from the log, never from this.
    pub fn occurred_at(&self) -> DateTime<Utc> {
        self.occurred_at
    }

    /// When its owner wrote it down.
    pub fn recorded_at(&self) -> DateTime<Utc> {
        self.recorded_at
    }

    /// How closely it must be held.
    pub fn classification(&self) -> Classification {
        self.classification
    }

    /// When it stops being relevant.
    pub fn expires_at(&self) -> Option<DateTime<Utc>> {
        self.expires_at
    }

    /// The id that every event of one business flow shares.
    pub fn correlation_id(&self) -> Option<&str> {
        self.correlation_id.as_deref()
    }

    /// The id of the event that caused this one.
    pub fn causation_id(&self) -> Option<&str> {
        self.causation_id.as_deref()
    }

    /// The W3C `traceparent`.
    pub fn traceparent(&self) -> Option<&str> {
        self.traceparent.as_deref()
    }

    /// The W3C `tracestate`.
    pub fn tracestate(&self) -> Option<&str> {
        self.tracestate.as_deref()
    }

    /// The environment in which it was first published.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }

    /// The subject's version in its owner's store.
    pub fn sequence(&self) -> Option<u64> {
        self.sequence
    }

    /// The [epoch](crate::Draft::sequence_epoch) in which its sequence counts, which is 0 unless
    /// its owner has begun its numbers again.
    pub fn sequence_epoch(&self) -> u32 {
        self.sequence_epoch
    }

    /// What supports it.
    pub fn evidence(&self) -> &[Evidence] {
        &self.evidence
    }

    /// The events from which it was derived, or the foreign record from which it was translated.
    pub fn lineage(&self) -> &[EventRef] {
        &self.lineage
    }

    /// On a derived event, the version of the code that computed it.
    pub fn processing_version(&self) -> Option<&str> {
        self.processing_version.as_deref()
    }

    /// On a revision, the original's event type.
    pub fn revises(&self) -> Option<&str> {
        self.revises.as_deref()
    }

    /// CloudEvents extensions that this library gives no meaning to, by name.
    pub fn extensions(&self) -> &BTreeMap<String, String> {
        &self.extensions
    }

    /// The key whose signature was verified, if the event is of a type that must be signed.
    pub fn signed_by(&self) -> Option<&Key> {
        self.signed_by.as_ref()
    }

    pub(crate) fn as_cause(&self) -> Cause<'_> {
        Cause {
            id: self.identity.id(),
            correlation_id: self.correlation_id(),
            traceparent: self.traceparent(),
            tracestate: self.tracestate(),
        }
    }

    /// Links this event to its cause, wherever it has no link of its own yet.
    pub(crate) fn follow(&mut self, cause: Cause<'_>) {
        self.causation_id.get_or_insert_with(|| cause.id.into());
        self.correlation_id
            .get_or_insert_with(|| cause.correlation_id.unwrap_or(cause.id).into());
        if self.traceparent.is_none() {
            self.traceparent = cause.traceparent.map(Into::into);
            self.tracestate = cause.tracestate.map(Into::into);
        }
    }
}

/// What an event inherits from the one that caused it.
#[derive(Debug, Clone, Copy)]
pub struct Cause<'a> {
    pub(crate) id: &'a str,
    pub(crate) correlation_id: Option<&'a str>,
    pub(crate) traceparent: Option<&'a str>,
    pub(crate) tracestate: Option<&'a str>,
}

impl<'a> Cause<'a> {
    /// A stored event as a cause. Its trace comes from its record.
    pub fn new(id: &'a str, correlation_id: &'a str, record: &'a Record) -> Self {
        let (traceparent, tracestate) = crate::trace::carried_by(record).unzip();
        Self {
            id,
            correlation_id: Some(correlation_id),
            traceparent,
            tracestate: tracestate.flatten(),
        }
    }
}
