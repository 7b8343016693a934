//! Events that are checked now, and stamped and signed when they are due.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, Utc};

use super::sealing::Body;
use super::{Producer, Sealed, Shared};
use crate::signing::{Key, sign};
use crate::transport::Record;
use crate::wire::Attribute;
use crate::{Error, EventRef};

/// More than a signature's headers take.
const SIGNATURE_BYTES: usize = 1024;

/// An event's unsigned records.
#[derive(Debug)]
pub struct Deferred {
    /// Its identity.
    pub identity: EventRef,
    /// Which [`Stamper`] can finish it.
    pub kind: String,
    /// One for each major version.
    pub records: Vec<Record>,
}

/// A type, and for a signed one its signer, who must not change while the event waits.
pub(super) fn kind(event_type: &str, is_signed: bool, key: Option<&Key>) -> String {
    match key.filter(|_| is_signed) {
        Some(key) => format!("{event_type} by {}", key.principal()),
        None => event_type.into(),
    }
}

impl Body {
    pub(super) fn defer(mut self) -> Result<Deferred, Error> {
        let records = self.records()?;
        self.check_size(&records, if self.signed { SIGNATURE_BYTES } else { 0 })?;
        Ok(Deferred {
            kind: kind(
                self.metadata.event_type(),
                self.signed,
                self.producer.key.as_ref(),
            ),
            identity: self.metadata.identity,
            records,
        })
    }
}

/// A producer, as far as it finishes deferred events.
pub struct Stamper(Arc<Shared>);

impl<C> Producer<C> {
    #[doc(hidden)]
    pub fn stamper(&self) -> Stamper {
        Stamper(Arc::clone(&self.shared))
    }
}

impl Stamper {
    /// The kinds of event that it can finish.
    pub fn kinds(&self) -> Vec<String> {
        self.0.is_signed_by_kind.keys().cloned().collect()
    }

    /// How far its deployment's clock is ahead.
    pub fn ahead(&self) -> Duration {
        self.0.deployment.clock.ahead()
    }

    /// Records the event as of now. Unless its draft said when it happened, it happened when `due`.
    pub async fn seal(&self, event: Deferred, due: DateTime<Utc>) -> Result<Sealed, Error> {
        let producer = &*self.0;
        let now = producer.deployment.clock.at(Utc::now());
        let is_signed = producer.is_signed_by_kind.get(&event.kind) == Some(&true);
        let mut records = Vec::with_capacity(event.records.len());
        for record in &event.records {
            let stamped = stamp(record, event.identity.id(), due.min(now), now);
            records.push(match producer.signer.as_ref().filter(|_| is_signed) {
                Some(signer) => sign(stamped, &**signer, producer.signer_timeout).await?,
                None => stamped,
            });
        }
        Ok(Sealed {
            identity: event.identity,
            records,
            verdict: None,
        })
    }
}

fn stamp(record: &Record, id: &str, due: DateTime<Utc>, now: DateTime<Utc>) -> Record {
    let [due, now] = [due, now].map(|it| it.to_rfc3339_opts(SecondsFormat::Micros, true));
    let header = |attribute: Attribute| record.headers().get(attribute.header());
    let mut changes = vec![(Attribute::Id, id), (Attribute::RecordedTime, &now)];
    if header(Attribute::Time) == header(Attribute::RecordedTime) {
        changes.push((Attribute::Time, &due));
    }
    let headers = record.headers().iter().map(|(name, value)| {
        let change = changes.iter().find(|it| it.0.header().as_bytes() == name);
        (name, change.map(|it| it.1.as_bytes()).or(value))
    });
    let [key, value] = [record.key(), record.value()].map(|it| it.map(Bytes::copy_from_slice));
    Record::new(record.topic(), key, headers.collect(), value)
}
