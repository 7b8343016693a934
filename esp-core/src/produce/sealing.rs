//! From a draft's parts to its final bytes.

use std::sync::Arc;
use std::{fmt, iter, mem};

use bytes::Bytes;
use esp_avro::{Reader, Schema};

use super::Shared;
use super::writer::Payload;
use crate::contract::derived::ProductTerms;
use crate::signing::sign;
use crate::transport::Record;
use crate::wire::{framing, write_headers};
use crate::{Error, ErrorKind, Event, EventRef, Limits, Metadata};
use crate::{Verdict, trace};

pub(crate) struct Body {
    pub(super) signed: bool,
    pub(super) terms: &'static ProductTerms,
    pub(super) verdict: Option<(&'static str, Verdict)>,
    /// Goes into a derived id. Only rulings and outcomes have one.
    pub(super) decision: String,
    pub(super) metadata: Metadata,
    pub(super) newest: Payload,
    /// Newest first.
    pub(super) older: Vec<Payload>,
    pub(super) largest_field: Option<String>,
    pub(super) producer: Arc<Shared>,
}

impl Body {
    pub(super) async fn seal(mut self: Box<Self>) -> Result<Sealed, Error> {
        self.note_creation();
        let mut records = self.records()?;
        if let Some(signer) = self.producer.signer.as_ref().filter(|_| self.signed) {
            for unsigned in mem::take(&mut records) {
                // Boxed, so that an event with no signature does not carry this large future about.
                let signing = Box::pin(sign(unsigned, &**signer, self.producer.signer_timeout));
                records.push(signing.await?);
            }
        }
        self.check_size(&records, 0)?;
        Ok(Sealed {
            identity: self.metadata.identity,
            verdict: self.verdict,
            records,
        })
    }

    /// Makes the `create` span, which the event's later spans have for their parent.
    fn note_creation(&mut self) {
        let span = crate::__messaging_span!("create", "producer", &*self.newest.form.topic);
        if span.is_disabled() {
            return;
        }
        let event = &mut self.metadata;
        span.record("messaging.message.id", event.identity.id());
        trace::set_parent(
            &span,
            event.traceparent().map(|it| (it, event.tracestate())),
        );
        if let Some((parent, state)) = trace::context_of(|| span) {
            (event.traceparent, event.tracestate) = (Some(parent), state);
        }
    }

    pub(super) fn preview(mut self) -> Result<Unpublished, Error> {
        let metadata = self.metadata.clone();
        let records = self.records()?;
        self.check_size(&records, 0)?;
        Ok(Unpublished {
            metadata,
            record: records.into_iter().next(),
            limits: self.producer.deployment.limits,
        })
    }

    /// The unsigned records, unless a consumer would refuse them. They take the payloads and the
    /// subject with them.
    pub(super) fn records(&mut self) -> Result<Vec<Record>, Error> {
        self.check_actor()
            .map_err(|why| Error::new(ErrorKind::Forbidden, why))?;
        self.check_lineage()?;
        let count = 1 + self.older.len();
        let mut records = Vec::with_capacity(count);
        for Payload { form, value } in iter::once(&mut self.newest).chain(&mut self.older) {
            let headers = write_headers(&self.metadata, &form.version, form.schema.as_deref())
                .map_err(|why| Error::new(ErrorKind::Invalid, why))?;
            let key = if records.len() + 1 == count {
                Bytes::from(mem::take(&mut self.metadata.subject))
            } else {
                Bytes::from(self.metadata.subject.clone())
            };
            let (topic, value) = (Arc::clone(&form.topic), Bytes::from(mem::take(value)));
            records.push(Record::new(topic, Some(key), headers, Some(value)));
        }
        Ok(records)
    }

    fn check_actor(&self) -> Result<(), String> {
        let kind = self.metadata.actor.kind();
        kind.check_publishes(self.metadata.class)
            .map_err(|refusal| refusal.detail().to_owned())?;
        match &self.producer.key {
            Some(key) if self.signed && !key.may_act_as(kind) => Err(format!(
                "the key of {} may not speak for an actor of kind {kind}",
                key.principal()
            )),
            _ => Ok(()),
        }
    }

    /// `to_come` is what will yet be added to each.
    pub(super) fn check_size(&self, records: &[Record], to_come: usize) -> Result<(), Error> {
        let limit = (self.producer.deployment.limits.record_bytes()).saturating_sub(to_come);
        match records.iter().find(|record| record.size() > limit) {
            Some(record) => Err(Error::new(
                ErrorKind::Invalid,
                too_large(record, limit, self.largest_field.clone()),
            )),
            None => Ok(()),
        }
    }
}

fn too_large(record: &Record, limit: usize, largest_field: Option<String>) -> String {
    let largest_header = || {
        let headers = record.headers().iter();
        let largest = headers.max_by_key(|(_, value)| value.map_or(0, <[u8]>::len));
        largest.map(|(name, _)| format!("the header `{}`", String::from_utf8_lossy(name)))
    };
    let part = largest_field.map(|field| format!("field `{field}`"));
    format!(
        "the record is {} bytes, over the limit of {limit} (`Limits::max_record_bytes`); \
         its largest part is {}",
        record.size(),
        part.or_else(largest_header).unwrap_or_default(),
    )
}

/// An event's final bytes: one record for each major version, newest first.
#[derive(Debug)]
pub struct Sealed {
    /// The identity that the records share.
    pub identity: EventRef,
    /// The records, in the order in which they must be published.
    pub records: Vec<Record>,
    /// For a ruling, its action's name and its verdict.
    pub verdict: Option<(&'static str, Verdict)>,
}

impl Sealed {
    /// The record of the newest major version.
    #[inline]
    pub fn into_newest(mut self) -> Record {
        // A publication always has its own version.
        self.records.swap_remove(0)
    }
}

/// An event that a simulated handler emitted. It has no signature and cannot be published.
pub struct Unpublished {
    metadata: Metadata,
    record: Option<Record>,
    limits: Limits,
}

impl Unpublished {
    /// The envelope that it would have had.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Its data, if it is an `E`.
    pub fn data<E: Event>(&self) -> Option<E> {
        let declared = (E::CONTRACT.name(), E::CONTRACT.version());
        let is_one = (self.metadata.event_type(), self.metadata.version) == declared;
        let value = self.record.as_ref().filter(|_| is_one)?.value()?;
        if let Some(codec) = E::JSON {
            return (codec.read)(value).ok();
        }
        let (_, datum) = framing::unframe(None, value).ok()?;
        Reader::new(&Schema::of::<E>().ok()?)
            .ok()?
            .read(datum, self.limits.avro())
            .ok()
    }
}

impl fmt::Debug for Unpublished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unpublished")
            .field("metadata", &self.metadata)
            .finish_non_exhaustive()
    }
}
