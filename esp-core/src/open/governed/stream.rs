//! A product as one reader has it, and the checks that all of its events pass, whatever their type.

use std::sync::Arc;

use super::{Routes, signature};
use crate::open::{Arrival, Identity, Sequence, Unopened, fingerprint};
use crate::signing::Keyring;
use crate::wire::{MediaType, Quoted, Reason, Refusal};
use crate::{Authority, Classification, Deployment, Error, EventClass, Metadata, ProductContract};

pub(super) struct Stream {
    pub(super) product: ProductContract,
    pub(super) source: String,
    pub(super) topic: Arc<str>,
    pub(super) replicas: Vec<Arc<str>>,
    /// The route of its events that have no handler, if its sequence is followed.
    pub(super) passing: Option<usize>,
    /// What takes all of its events, if anything does.
    pub(super) whole: Option<super::verbatim::Whole>,
}

/// One of a product's topics.
pub(in crate::open) struct Place {
    pub(super) stream: Arc<Stream>,
    pub(super) is_replica: bool,
}

impl Place {
    pub(in crate::open) fn product(&self) -> ProductContract {
        self.stream.product
    }
}

/// What a record must live up to.
pub(super) struct Expected<'a> {
    pub(super) stream: &'a Stream,
    pub(super) class: EventClass,
    /// There if the event must be signed.
    pub(super) keyring: Option<&'a Keyring>,
    pub(super) format: MediaType,
    pub(super) classification: Classification,
}

impl Stream {
    pub(super) fn new(product: ProductContract, deployment: &Deployment) -> Result<Self, Error> {
        Ok(Self {
            product,
            source: product.source(),
            topic: deployment.topic(product.topic())?,
            replicas: deployment.replicas(product.topic())?,
            passing: None,
            whole: None,
        })
    }

    /// The event's number, if this stream's sequence is followed. A revision need not have one.
    fn sequence(&self, event: &Metadata) -> Result<Option<Sequence>, Refusal> {
        let epoch = event.sequence_epoch.into();
        let detail = match (self.passing, event.sequence.map(i64::try_from)) {
            (None, _) => return Ok(None),
            (_, Some(Ok(number))) => return Ok(Some(Sequence { epoch, number })),
            (_, None) if event.class == EventClass::Revision => return Ok(None),
            (_, None) => "it has no `espsequence`, and its product is read in sequence",
            (_, Some(Err(_))) => "its `espsequence` is over 2^63 - 1",
        };
        Err(Refusal::new(Reason::BadAttribute, detail))
    }
}

impl Routes {
    /// Shows that a record is what it claims to be, short of decoding it.
    pub(super) async fn verify(
        &self,
        expected: Expected<'_>,
        event: &mut Metadata,
        arrival: &Arrival<'_>,
    ) -> Result<Identity, Unopened> {
        arrival.check_size()?;
        expected.check(event, arrival)?;
        if let Some(keyring) = expected.keyring.filter(|_| arrival.needs_signature) {
            let (owner, format) = (expected.stream.product.owner(), expected.format);
            Box::pin(signature::check(event, owner, format, arrival, keyring)).await?;
        }
        event.actor.kind().check_publishes(expected.class)?;
        self.check_origin(event)?;
        // A label cannot make an event less closely held than its product is today.
        event.classification = event.classification.max(expected.classification);
        let identity = Identity {
            event: event.identity.clone(),
            subject: event.subject.clone(),
            recorded_at: Some(event.recorded_at).filter(|_| !may_be_made_again(event)),
            sequence: None,
        };
        match expected.stream.sequence(event) {
            Ok(sequence) => Ok(Identity {
                sequence,
                ..identity
            }),
            Err(refusal) => Err(Unopened::Unreadable(identity.into(), refusal)),
        }
    }

    pub(super) fn check_origin(&self, event: &Metadata) -> Result<(), Refusal> {
        let listed = |origin| self.origins.iter().any(|accepted| accepted == origin);
        if self.origins.is_empty() || event.origin().is_some_and(listed) {
            return Ok(());
        }
        let origin = event
            .origin()
            .map_or("unnamed".into(), |o| Quoted(o).to_string());
        let detail = format!("its origin is {origin}, not one of {:?}", self.origins);
        Err(Refusal::new(Reason::WrongOrigin, detail))
    }
}

/// Whether its id is deterministic: it is translated, or the id is a name-based UUID.
#[inline]
fn may_be_made_again(event: &Metadata) -> bool {
    let id = event.identity.id().as_bytes();
    event.authority == Authority::Translated
        || (id.len() == 36 && matches!(id.get(13..15), Some(b"-3" | b"-5" | b"-8")))
}

impl Expected<'_> {
    /// Holds what the record claims against what was declared.
    #[inline]
    fn check(&self, event: &Metadata, arrival: &Arrival<'_>) -> Result<(), Refusal> {
        let stream = self.stream;
        let topic = match arrival.place {
            Some(place) if !std::ptr::eq(&*place.stream, stream) => arrival.record.topic(),
            _ => &stream.topic,
        };
        let (source, class) = (event.identity.source(), event.class.as_str());
        let claims = [
            (Reason::WrongTopic, "topic", topic, &*stream.topic),
            (Reason::WrongSource, "source", source, &stream.source),
            (Reason::WrongClass, "class", class, self.class.as_str()),
        ];
        for (reason, what, found, declared) in claims {
            if found != declared {
                let (name, found) = (event.event_type(), Quoted(found));
                let detail = format!("its {what} is {found}, but {name} declares {declared}");
                return Err(Refusal::new(reason, detail));
            }
        }

        let is_replica = arrival.place.is_some_and(|place| place.is_replica);
        let is_derived = stream.product.authority() == Authority::Derived;
        let (reason, detail) = if arrival.record.key() != Some(event.subject.as_bytes()) {
            (Reason::WrongSubject, "its key is not its subject")
        } else if is_derived && (event.authority != Authority::Derived || event.lacks_lineage()) {
            let detail = "its product is derived, so it must say `derived` and have a lineage";
            (Reason::BadAttribute, detail)
        } else if is_replica
            && self.format == MediaType::Avro
            && fingerprint(&arrival.event).is_none()
        {
            let detail = "its schema id may be another registry's, so a replica must have its \
                          schema's fingerprint in `dataschema`";
            (Reason::WrongSchema, detail)
        } else {
            return Ok(());
        };
        Err(Refusal::new(reason, detail))
    }
}
