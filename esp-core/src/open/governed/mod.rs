//! Opening events that have a declared contract.

mod data;
mod declared;
mod signature;
mod unsubscribed;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use data::{DecodeEvent, EventDecoder};
pub(super) use declared::Declared;

use super::{Arrival, Erased, Identity, Opened, Unopened};
use crate::signing::Keyring;
use crate::wire::{Attribute, Quoted, Reason, Refusal, read_metadata};
use crate::{EventClass, EventContract, Metadata, ProductContract};

pub(super) struct Routes {
    /// By event type, then by major version.
    types: BTreeMap<&'static str, BTreeMap<u32, Route>>,
    origins: Vec<String>,
    /// The types whose revisions are ignored.
    unrevised: Vec<&'static str>,
    /// The types that are refused though they have no handler.
    strays: Vec<&'static str>,
}

/// The way from one major version on the wire to a handler.
struct Route {
    contract: EventContract,
    topic: Arc<str>,
    source: String,
    /// There if the event must be signed.
    keyring: Option<Keyring>,
    decoder: Arc<dyn DecodeEvent>,
    upcasts: Vec<Upcast>,
    handler: Handler,
}

type Shared = Arc<dyn Any + Send + Sync>;
type Upcast = Arc<dyn Fn(Erased) -> Option<Erased> + Send + Sync>;

#[derive(Clone, Copy)]
struct Handler {
    route: usize,
    envelop: fn(Box<Metadata>, Erased, &Arrival<'_>) -> Option<Shared>,
}

impl Routes {
    pub(super) fn topics(&self) -> impl Iterator<Item = Arc<str>> {
        let routes = self.types.values().flat_map(BTreeMap::values);
        routes.map(|route| Arc::clone(&route.topic))
    }

    pub(super) fn keyring(&self) -> Option<&Keyring> {
        let mut routes = self.types.values().flat_map(BTreeMap::values);
        routes.find_map(|route| route.keyring.as_ref())
    }

    pub(super) fn products(&self) -> impl Iterator<Item = ProductContract> {
        let routes = self.types.values().flat_map(BTreeMap::values);
        routes.map(|route| route.contract.product())
    }

    /// The rare and the slow paths are boxed, to keep this future small: every record moves it.
    pub(super) async fn open(&self, arrival: &Arrival<'_>) -> Result<Opened, Unopened> {
        let Some(event_type) = arrival.event.get(Attribute::Type) else {
            let detail = "it has no `ce_type` header, and is not in the structured mode";
            return Err(Refusal::new(Reason::NotACloudEvent, detail).into());
        };
        let Some((declared, majors)) = self.types.get_key_value(event_type) else {
            return Err(Box::pin(self.unsubscribed(event_type, arrival)).await);
        };
        let mut metadata = read_metadata(&arrival.event, Some(declared))?;
        let exact = majors.get(&metadata.version.major());
        let route = exact
            .or(majors.values().next_back())
            .ok_or(Unopened::Skipped)?;
        let identity = self
            .verify(route, route.contract.class(), &mut metadata, arrival)
            .await?;

        if exact.is_none() {
            return Err(unsupported(identity, &metadata, majors));
        }
        if let Err(refusal) = arrival.access.check_label(metadata.classification) {
            return Err(Unopened::Unreadable(identity.into(), refusal));
        }
        let decoded = match route.decoder.decode_at_once(arrival, &metadata) {
            Some(decoded) => decoded,
            None => route.decoder.decode(arrival, &metadata).await,
        };
        match decoded {
            Ok(data) => route.deliver(identity, metadata, data, arrival),
            // With no signature, data that does not decode could be anybody's.
            Err(Unopened::Refused(refusal))
                if metadata.signed_by.is_some()
                    || refusal.reason() == Reason::IncompatibleSchema =>
            {
                Err(Unopened::Unreadable(identity.into(), refusal))
            }
            Err(other) => Err(other),
        }
    }

    /// Shows that a record is what it claims to be, short of decoding it.
    async fn verify(
        &self,
        route: &Route,
        class: EventClass,
        event: &mut Metadata,
        arrival: &Arrival<'_>,
    ) -> Result<Identity, Unopened> {
        arrival.check_size()?;
        route.check(class, event, arrival)?;
        if let Some(keyring) = &route.keyring {
            let owner = route.contract.product().owner();
            let format = route.decoder.format();
            Box::pin(signature::check(event, owner, format, arrival, keyring)).await?;
        }
        event.actor.kind().check_publishes(class)?;
        self.check_origin(event)?;
        // A label cannot make an event less closely held than its product is today.
        event.classification = event.classification.max(route.contract.classification());
        Ok(Identity {
            event: event.identity.clone(),
            subject: event.subject.clone(),
            recorded_at: Some(event.recorded_at),
        })
    }

    fn check_origin(&self, event: &Metadata) -> Result<(), Refusal> {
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

impl Route {
    /// Holds what the record claims against what was declared.
    #[inline]
    fn check(
        &self,
        class: EventClass,
        event: &Metadata,
        arrival: &Arrival<'_>,
    ) -> Result<(), Refusal> {
        let topic = if arrival.placed {
            arrival.record.topic()
        } else {
            &self.topic
        };
        let claims = [
            (Reason::WrongTopic, "topic", topic, &*self.topic),
            (
                Reason::WrongSource,
                "source",
                event.identity.source(),
                &self.source,
            ),
            (
                Reason::WrongClass,
                "class",
                event.class.as_str(),
                class.as_str(),
            ),
        ];
        for (reason, what, found, declared) in claims {
            if found != declared {
                let (name, found) = (self.contract.name(), Quoted(found));
                let detail = format!("its {what} is {found}, but {name} declares {declared}");
                return Err(Refusal::new(reason, detail));
            }
        }
        if arrival.record.key() != Some(event.subject.as_bytes()) {
            return Err(Refusal::new(
                Reason::WrongSubject,
                "its key is not its subject",
            ));
        }
        Ok(())
    }

    #[inline]
    fn deliver(
        &self,
        identity: Identity,
        metadata: Box<Metadata>,
        data: Erased,
        arrival: &Arrival<'_>,
    ) -> Result<Opened, Unopened> {
        let data = self
            .upcasts
            .iter()
            .try_fold(data, |data, upcast| upcast(data));
        match data.and_then(|data| (self.handler.envelop)(metadata, data, arrival)) {
            Some(input) => Ok(Opened {
                identity,
                route: self.handler.route,
                input,
            }),
            None => {
                let refusal = Refusal::new(Reason::Rejected, "an upcaster changed its subject");
                Err(Unopened::Unreadable(identity.into(), refusal))
            }
        }
    }
}

/// Decides on a copy in a major version that the consumer does not read.
///
/// It is skipped only if a readable copy is still to come. If one came before, the inbox knows
/// the id and calls this a duplicate. That holds even if the consumer was upgraded in between.
fn unsupported(identity: Identity, event: &Metadata, readable: &BTreeMap<u32, Route>) -> Unopened {
    let major = event.version.major();
    let to_come = event.majors.iter().skip_while(|listed| **listed != major);
    if to_come
        .into_iter()
        .any(|later| readable.contains_key(later))
    {
        return Unopened::Skipped;
    }
    let readable: Vec<_> = readable.keys().collect();
    let detail = format!(
        "it is version {} of {}, and this consumer reads the majors {readable:?}: \
         add a handler or an upcaster",
        event.version, event.event_type,
    );
    Unopened::Unreadable(
        identity.into(),
        Refusal::new(Reason::UnsupportedVersion, detail),
    )
}
