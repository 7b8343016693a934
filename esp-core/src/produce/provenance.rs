//! Where an event that is not its owner's own word came from.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::Draft;
use super::sealing::Body;
use crate::transport::Position;
use crate::{Authority, Error, ErrorKind, EventClass, EventRef, Evidence, Metadata};

impl Body {
    pub(super) fn takes(&self, source: &Metadata) -> bool {
        (self.terms.derivation.as_ref()).is_some_and(|derivation| derivation.takes(source))
    }

    pub(super) fn derive_from(&mut self, source: &Metadata) -> Result<(), Error> {
        if !self.takes(source) {
            let (name, from) = (source.event_type(), source.identity().source());
            let fix = "list that event in its `derived_from(..)`";
            let message = format!("its product is not derived from {name} of {from}: {fix}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let event = &mut self.metadata;
        if !event.lineage.contains(source.identity()) {
            event.lineage.push(source.identity().clone());
        }
        event.classification = event.classification.max(source.classification());
        Ok(())
    }

    pub(super) fn check_lineage(&self) -> Result<(), Error> {
        if self.metadata.authority == Authority::Derived && self.metadata.lacks_lineage() {
            let message = "its product is derived, and it has no lineage: call `.derived_from(..)`, \
                           or emit it from the handler of one of the product's source events";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(())
    }
}

impl Metadata {
    /// A revision may be a person's work, and names its original anyway.
    pub(crate) fn lacks_lineage(&self) -> bool {
        self.lineage.is_empty() && self.class != EventClass::Revision
    }
}

impl<E> Draft<E> {
    /// For the testkit, which gives derived events that had no source.
    #[doc(hidden)]
    pub fn with_stand_in_lineage(self) -> Self {
        self.try_with(|body| {
            if body.metadata.authority == Authority::Derived {
                body.metadata
                    .lineage
                    .push(EventRef::new("urn:esp-testkit:stand-in", "0"));
            }
            Ok(())
        })
    }

    /// Keeps what a mere reaction makes of a legacy record from passing for its owner's own word.
    pub(crate) fn unless_unformed(self, topic: &str) -> Self {
        self.try_with(|body| {
            if body.metadata.authority == Authority::Translated
                || !body.terms.translated_from.contains(&topic)
            {
                return Ok(());
            }
            let message = format!(
                "its product is translated from {topic}: add the handler with `.translate(..)`"
            );
            Err(Error::new(ErrorKind::Invalid, message))
        })
    }
}

/// The forming of governed events from one foreign record.
pub(crate) struct Formation<'a> {
    /// As declared.
    topic: &'a str,
    record: &'a EventRef,
    place: String,
    /// How many events of each type and subject it has formed.
    formed: HashMap<(String, String), u64>,
}

impl<'a> Formation<'a> {
    pub(crate) fn new(topic: &'a str, record: &'a EventRef, place: (&str, Position)) -> Self {
        let (partition, offset) = (place.1.partition(), place.1.offset());
        Self {
            topic,
            record,
            place: format!("urn:esp-record:{}:{partition}:{offset}", place.0),
            formed: HashMap::new(),
        }
    }

    pub(crate) fn mark(&mut self, draft: Draft) -> Draft {
        draft.try_with(|body| {
            let (topic, event) = (self.topic, &mut body.metadata);
            if !body.terms.translated_from.contains(&topic) {
                let fix = format!("add `translated_from({topic:?})` to its `#[product(..)]`");
                let message = format!("its product takes no translations of {topic}: {fix}");
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            event.identity = EventRef::copied(event.identity.source(), &self.next_id(event));
            event.authority = Authority::Translated;
            event.lineage = vec![self.record.clone()];
            event.evidence.push(Evidence::Document {
                uri: self.place.clone(),
                digest: None,
            });
            Ok(())
        })
    }

    /// Counting within a type and a subject keeps the ids when a translator learns to form more.
    fn next_id(&mut self, event: &Metadata) -> String {
        let (event_type, subject) = (event.event_type(), event.subject());
        let formed = (self.formed.entry((event_type.into(), subject.into()))).or_default();
        *formed += 1;
        let (source, id) = (self.record.source(), self.record.id());
        stable_id(&[source, id, event_type, subject, &formed.to_string()])
    }
}

/// A version 8 UUID that depends on `parts` alone. Others store it, so it must never change.
pub fn stable_id(parts: &[&str]) -> String {
    let id = uuid::Builder::from_custom_bytes(digest_of(parts));
    id.into_uuid().to_string()
}

pub(super) fn digest_of(parts: &[&str]) -> [u8; 16] {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    digest.finalize().first_chunk().copied().unwrap_or_default()
}
