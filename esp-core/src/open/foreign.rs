//! Opening records from topics that have no contract of ours.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use esp_avro::{Data, Schema};
use serde::de::DeserializeOwned;

use super::decoder::{AvroDecoder, Decode, JsonDecoder};
use super::{Arrival, Identity, Input, Opened, Subscribe, Subscriptions, Unopened};
use crate::contract::format::read_json;
use crate::envelope::Cause;
use crate::produce::Formation;
use crate::transport::{Position, Record};
use crate::wire::{Attribute, Quoted, Reason, Refusal, check_text};
use crate::{Avro, Classification, Deployment, Draft, Error, EventClass, EventRef, Json, class};

/// A type of record on another team's topic: plain CloudEvents, Confluent Avro or JSON.
///
/// Its handlers take a [`Foreign`], and get the same inbox as any other. It can never be a
/// proposal or a ruling.
pub trait ForeignEvent: Sized + Send + Sync + 'static {
    /// [`Avro`] for a type that derives `Data`, or [`Json`] for one that derives `Deserialize`.
    type Format: ForeignFormat<Self>;

    /// The topic. A [`Deployment`] maps it like any other.
    const TOPIC: &'static str;

    /// On a topic of several types, this one's CloudEvents `type` or, where a record has none,
    /// its Avro record's full name. Other types are skipped.
    const TYPE: Option<&'static str> = None;

    /// Whether records with no value are skipped, as on a compacted topic whose deletions do not
    /// matter here. Otherwise they are refused.
    const SKIP_TOMBSTONES: bool = false;

    /// Says which event this is, and what it is about.
    ///
    /// Every copy of an event must get the same id, and no other event on the topic may. Prefer
    /// an id in the data to the record's position, which differs if the producer sends it twice.
    /// `None` refuses the record.
    fn identify(&self, record: &ForeignRecord<'_>) -> Option<ForeignId>;
}

/// The id and the subject of a foreign event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ForeignId {
    id: String,
    subject: String,
}

impl ForeignId {
    /// The inbox deduplicates by `id`, and events with one `subject` are handled in order.
    pub fn new(id: impl fmt::Display, subject: impl fmt::Display) -> Self {
        Self {
            id: id.to_string(),
            subject: subject.to_string(),
        }
    }

    pub(super) fn into_identity(self, source: &str) -> Result<Identity, String> {
        check_text("id", &self.id)?;
        check_text("subject", &self.subject)?;
        Ok(Identity {
            event: EventRef::copied(source, &self.id),
            subject: self.subject,
            recorded_at: None,
            sequence: None,
        })
    }
}

/// What the source of every foreign event starts with.
pub const FOREIGN_SOURCE: &str = "urn:esp-foreign:";

pub(super) fn foreign_source(declared_topic: &str) -> String {
    format!("{FOREIGN_SOURCE}{declared_topic}")
}

/// What [`ForeignEvent::identify`] may look at, besides the data.
pub struct ForeignRecord<'a>(&'a Arrival<'a>);

impl ForeignRecord<'_> {
    /// A CloudEvents attribute such as `id`, in either content mode.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.0.event.attribute(name)
    }

    /// The raw record, for its key and headers.
    pub fn record(&self) -> &Record {
        self.0.record
    }

    /// Where it stands in its topic.
    pub fn position(&self) -> Position {
        self.0.position
    }
}

/// A [`ForeignEvent`] as its handler sees it.
pub struct Foreign<T> {
    data: T,
    identity: EventRef,
    subject: String,
    record: Record,
    position: Position,
    correlation_id: Option<String>,
    traceparent: Option<String>,
}

impl<T> Foreign<T> {
    /// The event itself.
    pub fn data(&self) -> &T {
        &self.data
    }

    /// The id that it was given, under the source `urn:esp-foreign:<declared topic>`.
    pub fn identity(&self) -> &EventRef {
        &self.identity
    }

    /// The subject that it was given.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The record that it came in.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Where that record stands in its topic.
    pub fn position(&self) -> Position {
        self.position
    }
}

/// Shows no data: a foreign type does not say which of its fields are sensitive.
impl<T> fmt::Debug for Foreign<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Foreign")
            .field("identity", &self.identity)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

impl<T: ForeignEvent> Input for Foreign<T> {
    type Class = class::Observation;
}

impl<T: ForeignEvent> Subscribe for Foreign<T> {
    fn subscribe(to: &mut Subscriptions, route: usize) {
        to.reading.foreign_topics.push(T::TOPIC);
        let typed = Typed::<T>::new(route, &to.deployment);
        let added = typed.map(|typed| to.foreign.push(Box::new(typed)));
        to.note(added);
    }

    fn adopt(&self, draft: Draft) -> Draft {
        draft.unless_unformed(T::TOPIC).follow(Cause {
            id: self.identity.id(),
            correlation_id: self.correlation_id.as_deref(),
            traceparent: self.traceparent.as_deref(),
            tracestate: None,
        })
    }
}

impl<T: ForeignEvent> Foreign<T> {
    /// Marks all that one run of a translator emitted as formed from this record.
    #[doc(hidden)]
    pub fn form(&self, drafts: Vec<Draft>) -> Vec<Draft> {
        let place = (self.record.topic(), self.position);
        let mut formation = Formation::new(T::TOPIC, &self.identity, place);
        drafts.into_iter().map(|it| formation.mark(it)).collect()
    }
}

/// A format in which a foreign `T` can be read.
#[diagnostic::on_unimplemented(
    message = "`{T}` cannot be read from `{Self}`",
    note = "`Avro` needs `#[derive(Data)]` on the type, and `Json` needs `#[derive(serde::Deserialize)]`"
)]
pub trait ForeignFormat<T> {
    #[doc(hidden)]
    fn decoder(deployment: &Deployment, topic: &str) -> Result<Decoder<T>, Error>;
}

/// Nobody outside can make one, which seals [`ForeignFormat`].
pub struct Decoder<T>(pub(super) Box<dyn Decode<T>>);

impl<T: Data> ForeignFormat<T> for Avro {
    fn decoder(deployment: &Deployment, topic: &str) -> Result<Decoder<T>, Error> {
        Schema::of::<T>().map_err(|e| Error::config(format!("{topic}: {e}")))?;
        let registries = deployment.registries(topic)?;
        Ok(Decoder(Box::new(AvroDecoder::new(registries, None))))
    }
}

impl<T: DeserializeOwned + 'static> ForeignFormat<T> for Json {
    fn decoder(_: &Deployment, _: &str) -> Result<Decoder<T>, Error> {
        Ok(Decoder(Box::new(JsonDecoder {
            read: read_json,
            schema: None,
        })))
    }
}

#[async_trait]
pub(super) trait Route: Send + Sync {
    fn topic(&self) -> Arc<str>;
    fn event_type(&self) -> Option<&'static str>;
    /// The CloudEvents type, or the name of the Avro record.
    async fn type_of(&self, arrival: &Arrival<'_>) -> Result<Option<String>, Unopened>;
    async fn open(&self, arrival: &Arrival<'_>) -> Result<Opened, Unopened>;
}

/// Whether no record could match both `new` and one of `routes`.
pub(super) fn are_apart(routes: &[Box<dyn Route>], new: &dyn Route) -> bool {
    let differ = |old: Option<_>| old.zip(new.event_type()).is_some_and(|(a, b)| a != b);
    routes.iter().all(|old| differ(old.event_type()))
}

pub(super) async fn open(
    routes: &[Box<dyn Route>],
    arrival: &Arrival<'_>,
) -> Result<Opened, Unopened> {
    if arrival.event.get(Attribute::Class) == Some(EventClass::ProposedAction.as_str()) {
        let detail = "it is a proposal, which only an assessment may read";
        return Err(Refusal::new(Reason::WrongClass, detail).into());
    }
    if let Some(label) = arrival.event.get(Attribute::Classification) {
        let unknown = || {
            Refusal::new(
                Reason::BadAttribute,
                format!("{} is no known classification", Quoted(label)),
            )
        };
        arrival
            .access
            .check_label(Classification::from_label(label).ok_or_else(unknown)?)?;
    }
    for route in routes {
        match route.open(arrival).await {
            Err(Unopened::Skipped) => {}
            outcome => return outcome,
        }
    }
    Err(Unopened::Skipped)
}

struct Typed<T> {
    route: usize,
    topic: Arc<str>,
    source: String,
    decoder: Box<dyn Decode<T>>,
}

impl<T: ForeignEvent> Typed<T> {
    fn new(route: usize, deployment: &Deployment) -> Result<Self, Error> {
        if !deployment.replicas(T::TOPIC)?.is_empty() {
            let why = "only a product has replicas, because only its events name their schemas";
            let message = format!("{} is a foreign topic, and {why}", T::TOPIC);
            return Err(Error::config(message));
        }
        Ok(Self {
            route,
            topic: deployment.topic(T::TOPIC)?,
            source: foreign_source(T::TOPIC),
            decoder: T::Format::decoder(deployment, T::TOPIC)?.0,
        })
    }

    async fn is_mine(&self, arrival: &Arrival<'_>) -> Result<bool, Unopened> {
        let Some(wanted) = T::TYPE else {
            return Ok(true);
        };
        let nameless = || Refusal::new(Reason::NotACloudEvent, "nothing in it names its type");
        Ok(self.type_of(arrival).await?.ok_or_else(nameless)? == wanted)
    }
}

#[async_trait]
impl<T: ForeignEvent> Route for Typed<T> {
    fn topic(&self) -> Arc<str> {
        Arc::clone(&self.topic)
    }

    fn event_type(&self) -> Option<&'static str> {
        T::TYPE
    }

    async fn type_of(&self, arrival: &Arrival<'_>) -> Result<Option<String>, Unopened> {
        match arrival.event.get(Attribute::Type) {
            Some(found) => Ok(Some(found.into())),
            None => self.decoder.type_name(arrival).await,
        }
    }

    async fn open(&self, arrival: &Arrival<'_>) -> Result<Opened, Unopened> {
        if (T::SKIP_TOMBSTONES && arrival.record.value().is_none())
            || !self.is_mine(arrival).await?
        {
            return Err(Unopened::Skipped);
        }
        arrival.check_size()?;
        let data = self.decoder.decode(arrival).await?;
        let rejected = |why: String| Refusal::new(Reason::Rejected, why);
        let identity = (data.identify(&ForeignRecord(arrival)))
            .ok_or_else(|| rejected("`ForeignEvent::identify` found no id in it".into()))?;
        let identity = identity.into_identity(&self.source).map_err(rejected)?;

        let plain_trace = crate::trace::carried_by(arrival.record).map(|(parent, _)| parent);
        let usable =
            |text: Option<&str>| text.filter(|t| check_text("", t).is_ok()).map(Into::into);
        let input = Arc::new(Foreign {
            data,
            identity: identity.event.clone(),
            subject: identity.subject.clone(),
            record: arrival.record.clone(),
            position: arrival.position,
            correlation_id: usable(arrival.event.get(Attribute::CorrelationId)),
            traceparent: usable(arrival.event.get(Attribute::TraceParent).or(plain_trace)),
        });
        Ok(Opened {
            identity,
            route: self.route,
            input,
        })
    }
}
