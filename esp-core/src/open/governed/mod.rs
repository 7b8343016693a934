//! Opening events that have a declared contract.

mod data;
mod declared;
mod signature;
mod stream;
mod unsubscribed;
mod verbatim;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use data::{DecodeEvent, EventDecoder};
pub(super) use declared::Declared;
pub(super) use stream::Place;
use stream::{Expected, Stream};
pub use verbatim::Verbatim;

use super::{Access, Arrival, Erased, Identity, Opened, Unopened};
use crate::signing::Keyring;
use crate::wire::{Attribute, Reason, Refusal, read_metadata};
use crate::{EventClass, EventContract, Metadata, ProductContract};

pub(super) struct Routes {
    /// By event type, then by major version.
    types: BTreeMap<&'static str, BTreeMap<u32, Route>>,
    /// In order of source.
    streams: Vec<Arc<Stream>>,
    keyring: Option<Keyring>,
    origins: Vec<String>,
    /// The types whose revisions are ignored.
    unrevised: Vec<&'static str>,
    /// The types that are refused though they have no handler.
    strays: Vec<&'static str>,
}

/// The way from one major version on the wire to a handler.
struct Route {
    contract: EventContract,
    stream: Arc<Stream>,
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
    pub(super) fn topics(&self) -> impl Iterator<Item = (Arc<str>, Place)> {
        self.streams.iter().flat_map(|stream| {
            let own = Some(&stream.topic).filter(|own| !stream.replicas.contains(own));
            own.into_iter().chain(&stream.replicas).map(|topic| {
                let place = Place {
                    stream: Arc::clone(stream),
                    is_replica: stream.replicas.contains(topic),
                };
                (Arc::clone(topic), place)
            })
        })
    }

    /// The keyring, if anything may need it.
    pub(super) fn keyring(&self) -> Option<&Keyring> {
        let mut routes = self.types.values().flat_map(BTreeMap::values);
        let is_needed = routes.any(|route| route.keyring.is_some())
            || self.streams.iter().any(|stream| stream.whole.is_some());
        self.keyring.as_ref().filter(|_| is_needed)
    }

    pub(super) fn sequenced(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let routes = self.types.values().flat_map(BTreeMap::values);
        let sequenced = routes.filter(|route| route.stream.passing.is_some());
        sequenced.map(|route| (route.contract.name(), route.handler.route))
    }

    pub(super) fn types(&self) -> impl Iterator<Item = &'static str> {
        self.types.keys().copied()
    }

    pub(super) async fn identify(
        &self,
        place: &Place,
        arrival: &Arrival<'_>,
    ) -> Result<Identity, Unopened> {
        Ok(self.verify_untyped(&place.stream, arrival).await?.0)
    }

    pub(super) fn products(&self) -> impl Iterator<Item = ProductContract> {
        self.streams.iter().map(|stream| stream.product)
    }

    pub(super) async fn agrees_on(&self, event: &Metadata, access: &Access) -> bool {
        let majors = self.types.get(event.event_type());
        let route = majors.and_then(|majors| majors.get(&event.version.major()));
        let (Some(route), Some(signer)) = (route, event.signed_by()) else {
            return false;
        };
        let Some(keyring) = &route.keyring else {
            return false;
        };
        access.check_event(&route.stream.product, event).is_ok()
            && self.check_origin(event).is_ok()
            && matches!(keyring.find(signer.id()).await, Ok(Some(key)) if key == *signer)
    }

    pub(super) async fn unread_field(
        &self,
        arrival: &Arrival<'_>,
    ) -> Result<Option<String>, Unopened> {
        let event = read_metadata(&arrival.event, None)?;
        let majors = self.types.get(event.event_type());
        match majors.and_then(|majors| majors.get(&event.version.major())) {
            Some(route) => route.decoder.unread_field(arrival).await,
            None => Ok(None),
        }
    }

    /// The rare and the slow paths are boxed, to keep this future small: every record moves it.
    pub(super) async fn open(&self, arrival: &Arrival<'_>) -> Result<Opened, Unopened> {
        let Some(event_type) = arrival.event.get(Attribute::Type) else {
            let detail = "it has no `ce_type` header, and is not in the structured mode";
            return Err(Refusal::new(Reason::NotACloudEvent, detail).into());
        };
        let Some((declared, majors)) = self.types.get_key_value(event_type) else {
            return Box::pin(self.unsubscribed(event_type, arrival)).await;
        };
        let mut metadata = read_metadata(&arrival.event, Some(declared))?;
        let exact = majors.get(&metadata.version.major());
        let route = exact
            .or(majors.values().next_back())
            .ok_or(Unopened::Skipped)?;
        let expected = route.expected(route.contract.class());
        let identity = self.verify(expected, &mut metadata, arrival).await?;

        if exact.is_none() {
            return Err(unsupported(identity, &metadata, majors));
        }
        if let Err(refusal) = arrival.access.check_event(&route.stream.product, &metadata) {
            return Err(Unopened::Unreadable(identity.into(), refusal));
        }
        let decoded = match route.decoder.decode_at_once(arrival, &metadata) {
            Some(decoded) => decoded,
            None => route.decoder.decode(arrival, &metadata).await,
        };
        match decoded {
            Ok(data) => route.deliver(identity, metadata, data, arrival),
            Err(failure) => Err(undecoded(failure, identity, &metadata)),
        }
    }
}

/// With no signature, data that does not decode could be anybody's.
fn undecoded(failure: Unopened, identity: Identity, event: &Metadata) -> Unopened {
    match failure {
        Unopened::Refused(refusal)
            if event.signed_by.is_some() || refusal.reason() == Reason::IncompatibleSchema =>
        {
            Unopened::Unreadable(identity.into(), refusal)
        }
        other => other,
    }
}

impl Route {
    #[inline]
    fn expected(&self, class: EventClass) -> Expected<'_> {
        Expected {
            stream: &self.stream,
            class,
            keyring: self.keyring.as_ref(),
            format: self.decoder.format(),
            classification: self.contract.classification(),
        }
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
