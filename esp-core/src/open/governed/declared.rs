//! Handlers and upcasters as they were declared, and the routes that follow from them.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::sync::Arc;

use esp_avro::Schema;

use super::verbatim::Whole;
use super::{DecodeEvent, EventDecoder, Handler, Route, Routes, Shared, Stream, Upcast};
use crate::open::decoder::{AvroDecoder, JsonDecoder};
use crate::open::{Arrival, Erased};
use crate::signing::Keyring;
use crate::{Deployment, Envelope, Error, Event, EventContract, Metadata, ProductContract};

#[derive(Default)]
pub(in crate::open) struct Declared {
    versions: Vec<Version>,
    /// Each with the route of its events that have no handler.
    pub(in crate::open) sequenced: Vec<(ProductContract, usize)>,
    pub(in crate::open) wholes: Vec<(ProductContract, Whole)>,
    pub(in crate::open) origins: Vec<String>,
    pub(in crate::open) unrevised: Vec<&'static str>,
    pub(in crate::open) strays: Vec<&'static str>,
}

/// One major version that the consumer reads.
struct Version {
    rust_type: TypeId,
    contract: EventContract,
    decoder: Arc<dyn DecodeEvent>,
    next: Next,
}

enum Next {
    Handler(Handler),
    Upcast(Upcast, TypeId, &'static str),
}

impl Declared {
    pub(in crate::open) fn handle<E: Event>(
        &mut self,
        route: usize,
        deployment: &Deployment,
    ) -> Result<(), Error> {
        let envelop = envelop::<E>;
        self.add::<E>(Next::Handler(Handler { route, envelop }), deployment)
    }

    pub(in crate::open) fn upcast<Old: Event, New: Event>(
        &mut self,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
        deployment: &Deployment,
    ) -> Result<(), Error> {
        Old::CONTRACT.check_precedes(&New::CONTRACT)?;
        let upcast: Upcast = Arc::new(move |old| Some(Box::new(convert(*old.downcast().ok()?))));
        let next = Next::Upcast(upcast, TypeId::of::<New>(), type_name::<New>());
        self.add::<Old>(next, deployment)
    }

    fn add<E: Event>(&mut self, next: Next, deployment: &Deployment) -> Result<(), Error> {
        let key = |contract: &EventContract| (contract.name(), contract.version().major());
        let (name, major) = key(&E::CONTRACT);
        if self
            .versions
            .iter()
            .any(|v| key(&v.contract) == (name, major))
        {
            return Err(Error::config(format!(
                "major version {major} of {name} has two handlers or upcasters, and the inbox \
                 lets an event through once: merge them, or use a second consumer"
            )));
        }
        self.versions.push(Version {
            rust_type: TypeId::of::<E>(),
            contract: E::CONTRACT,
            decoder: Arc::new(decoder::<E>(deployment)?),
            next,
        });
        Ok(())
    }

    pub(in crate::open) fn finish(mut self, deployment: &Deployment) -> Result<Routes, Error> {
        let streams = self.streams(deployment)?;
        let mut types: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for version in &self.versions {
            let contract = version.contract;
            let (upcasts, handler) = self.way_to_handler(version)?;
            let route = Route {
                contract,
                stream: Arc::clone(&streams[&contract.product().source()]),
                keyring: contract
                    .is_signed()
                    .then(|| keyring(deployment, contract.name()))
                    .transpose()?,
                decoder: Arc::clone(&version.decoder),
                upcasts,
                handler,
            };
            let majors = types.entry(contract.name()).or_default();
            majors.insert(contract.version().major(), route);
        }
        Ok(Routes {
            types,
            streams: streams.into_values().collect(),
            keyring: deployment.keyring.clone(),
            origins: self.origins,
            unrevised: self.unrevised,
            strays: self.strays,
        })
    }

    /// The products that are read, by source.
    fn streams(&mut self, deployment: &Deployment) -> Result<BTreeMap<String, Arc<Stream>>, Error> {
        let typed = self.versions.iter().map(|v| v.contract.product());
        deployment.check_apart(typed.clone().chain(self.wholes.iter().map(|it| it.0)))?;
        let mut streams = BTreeMap::new();
        for product in typed {
            streams.insert(product.source(), Stream::new(product, deployment)?);
        }
        for (product, route) in self.sequenced.drain(..) {
            let unread = || {
                format!(
                    "{} has no handler, so no sequence to follow",
                    product.name()
                )
            };
            let stream = streams.get_mut(&product.source());
            stream.ok_or_else(|| Error::config(unread()))?.passing = Some(route);
        }
        for (product, whole) in self.wholes.drain(..) {
            if product.is_signed() || product.carries_proposals() {
                keyring(deployment, product.name())?;
            }
            let stream = Stream {
                whole: Some(whole),
                ..Stream::new(product, deployment)?
            };
            if streams.insert(product.source(), stream).is_some() {
                return Err(Error::config(format!(
                    "all of {} goes to one handler, and the inbox lets an event through once: \
                     use a second consumer for the other",
                    product.name()
                )));
            }
        }
        let shared = |(source, stream)| (source, Arc::new(stream));
        Ok(streams.into_iter().map(shared).collect())
    }

    /// Follows upcasters. It ends, because each leads to a higher major.
    fn way_to_handler<'a>(&'a self, mut at: &'a Version) -> Result<(Vec<Upcast>, Handler), Error> {
        let mut upcasts = Vec::new();
        loop {
            match &at.next {
                Next::Handler(handler) => return Ok((upcasts, *handler)),
                Next::Upcast(upcast, target, name) => {
                    upcasts.push(Arc::clone(upcast));
                    let next = self.versions.iter().find(|v| v.rust_type == *target);
                    let dead_end = || format!("an upcaster makes `{name}`, which has no handler");
                    at = next.ok_or_else(|| Error::config(dead_end()))?;
                }
            }
        }
    }
}

fn keyring(deployment: &Deployment, signed: &str) -> Result<Keyring, Error> {
    let missing =
        || format!("{signed} is signed, which needs a keyring: call `Deployment::keyring`");
    deployment
        .keyring
        .clone()
        .ok_or_else(|| Error::config(missing()))
}

fn decoder<E: Event>(deployment: &Deployment) -> Result<EventDecoder<E>, Error> {
    let name = E::CONTRACT.name();
    let schema = Schema::of::<E>().map_err(|error| Error::config(format!("{name}: {error}")))?;
    Ok(match E::JSON {
        Some(codec) => EventDecoder::Json(JsonDecoder {
            has_personal_fields: schema.has_personal_fields(),
            read: codec.read,
            schema: Some(schema),
        }),
        None => EventDecoder::Avro(AvroDecoder::new(
            deployment.registries(name)?,
            Some(E::CONTRACT),
        )),
    })
}

fn envelop<E: Event>(
    metadata: Box<Metadata>,
    data: Erased,
    arrival: &Arrival<'_>,
) -> Option<Shared> {
    let data = *data.downcast::<E>().ok()?;
    let upcast = metadata.version.major() != E::CONTRACT.version().major();
    if upcast && data.subject() != metadata.subject {
        return None;
    }
    Some(Arc::new(Envelope {
        metadata,
        data,
        record: arrival.record.clone(),
        position: arrival.position,
    }))
}
