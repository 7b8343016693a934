//! Decoding a record's data as one Rust type, whichever schema wrote it.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use esp_avro::{Data, Reader, Schema};

use super::{Arrival, Registries, Unopened, Wanted, fingerprint};
use crate::content::holds_proposal;
use crate::contract::format::ReadJson;
use crate::registry::SchemaId;
use crate::wire::{Attribute, MediaType, Quoted, Reason, Refusal, framing, json};
use crate::{EventClass, EventContract};

/// Decodes a `T` from the data of a record that has passed the checks on its attributes.
#[async_trait]
pub(super) trait Decode<T>: Send + Sync {
    async fn decode(&self, arrival: &Arrival<'_>) -> Result<T, Unopened>;

    /// The name that the data gives its own type, in a format that has one.
    async fn type_name(&self, _: &Arrival<'_>) -> Result<Option<String>, Unopened> {
        Ok(None)
    }
}

/// Fails if the record says that its data is in another format.
pub(super) fn check_format(arrival: &Arrival<'_>, expected: MediaType) -> Result<(), Refusal> {
    match arrival.event.get(Attribute::ContentType) {
        Some(found) if MediaType::parse(found) != expected => {
            let detail = format!("its product is in {expected:?}, not {}", Quoted(found));
            Err(Refusal::new(Reason::BadAttribute, detail))
        }
        _ => Ok(()),
    }
}

pub(super) struct JsonDecoder<T> {
    pub(super) read: ReadJson<T>,
    pub(super) schema: Option<Schema>,
    pub(super) has_personal_fields: bool,
}

impl<T> JsonDecoder<T> {
    pub(super) fn read(&self, arrival: &Arrival<'_>) -> Result<T, Unopened> {
        self.read_text(framing::json_text(arrival.event.data()?), arrival)
    }

    pub(super) fn read_text(&self, text: &[u8], arrival: &Arrival<'_>) -> Result<T, Unopened> {
        let read = json::read(self.read, text, arrival.limits, self.schema.as_ref());
        Ok(read.map_err(|fault| undecodable(fault.is_beyond_reader, fault.detail))?)
    }
}

pub(super) struct AvroDecoder<T> {
    registries: Registries,
    is_foreign: bool,
    ignores_trailing_bytes: bool,
    takes_proposals: bool,
    /// No signature covers the header that can name a schema, so signed data must name its own.
    signed: bool,
    /// The first schema that was met, which most records share. It is found without a lock.
    first: OnceLock<Arc<Plan<T>>>,
    plans: Mutex<Plans<T>>,
}

/// There are so few that a search is faster than a hash.
type Plans<T> = Vec<Arc<Plan<T>>>;

/// What is worked out once for each writer's schema.
struct Plan<T> {
    id: SchemaId,
    /// The one that was asked for. Where registries differ, an id has several.
    fingerprint: Option<String>,
    writer: Schema,
    holds_proposal: bool,
    reader: Result<Reader<T>, Refusal>,
}

impl<T> Plan<T> {
    #[inline]
    fn is_for(&self, id: SchemaId, fingerprint: Option<&str>) -> bool {
        self.id == id && self.fingerprint.as_deref() == fingerprint
    }
}

impl<T: Data> AvroDecoder<T> {
    /// Far more than one type has versions. Only a flood of strange ids reaches it.
    const MAX_PLANS: usize = 256;

    pub(super) fn new(registries: Registries, contract: Option<EventContract>) -> Self {
        Self {
            registries,
            is_foreign: contract.is_none(),
            ignores_trailing_bytes: false,
            takes_proposals: contract.is_some_and(|c| c.class() == EventClass::ProposedAction),
            signed: contract.is_some_and(|c| c.is_signed()),
            first: OnceLock::new(),
            plans: Mutex::default(),
        }
    }

    pub(super) fn foreign(registries: Registries, ignores_trailing_bytes: bool) -> Self {
        Self {
            ignores_trailing_bytes,
            ..Self::new(registries, None)
        }
    }

    fn unframe<'a>(&self, arrival: &'a Arrival<'_>) -> Result<(SchemaId, Cow<'a, [u8]>), Refusal> {
        let id_header = arrival.event.schema_id().filter(|_| !self.signed);
        if self.is_foreign {
            framing::check_not_apicurio(arrival.record.headers())?;
            return framing::unframe_foreign(id_header, arrival.event.data()?, arrival.limits);
        }
        framing::unframe(id_header, arrival.event.data()?).map(|(id, datum)| (id, datum.into()))
    }

    fn plans(&self) -> MutexGuard<'_, Plans<T>> {
        self.plans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn plan(&self, id: SchemaId, arrival: &Arrival<'_>) -> Result<Arc<Plan<T>>, Unopened> {
        let claimed = fingerprint(&arrival.event);
        if let Some(plan) = self.plans().iter().find(|plan| plan.is_for(id, claimed)) {
            return Ok(Arc::clone(plan));
        }
        let subject = self
            .is_foreign
            .then(|| framing::value_subject(arrival.record.topic()));
        let wanted = Wanted {
            id,
            fingerprint: claimed,
            subject: subject.as_deref(),
        };
        let writer = self.registries.writer(wanted, arrival.limits).await?;
        let plan = Arc::new(Plan {
            id,
            fingerprint: claimed.map(Into::into),
            writer: writer.clone(),
            holds_proposal: holds_proposal(&writer),
            reader: Reader::new(&writer).map_err(|error| {
                Refusal::new(Reason::IncompatibleSchema, format!("schema {id}: {error}"))
            }),
        });
        let mut plans = self.plans();
        // Another task may have made it meanwhile.
        plans.retain(|plan| !plan.is_for(id, claimed));
        if plans.len() >= Self::MAX_PLANS {
            plans.clear();
        }
        plans.push(Arc::clone(&plan));
        self.first.get_or_init(|| Arc::clone(&plan));
        Ok(plan)
    }

    /// Decodes with no lock and no waiting, or gives `None` if it takes [`Decode::decode`].
    #[inline]
    pub(super) fn decode_at_once(&self, arrival: &Arrival<'_>) -> Option<Result<T, Unopened>> {
        let (id, datum) = self.unframe(arrival).ok()?;
        let claimed = fingerprint(&arrival.event);
        let plan = self.first.get().filter(|plan| plan.is_for(id, claimed))?;
        Some(self.read(plan, &datum, arrival))
    }

    pub(super) async fn unread_field(
        &self,
        arrival: &Arrival<'_>,
    ) -> Result<Option<String>, Unopened> {
        let (id, datum) = self.unframe(arrival)?;
        let plan = self.plan(id, arrival).await?;
        let reader = plan.reader.as_ref().map_err(Refusal::clone)?;
        let found = reader.unread_field(&datum, arrival.limits.avro());
        Ok(found.map_err(|error| undecodable(error.is_beyond_reader(), error))?)
    }

    fn read(&self, plan: &Plan<T>, datum: &[u8], arrival: &Arrival<'_>) -> Result<T, Unopened> {
        if plan.holds_proposal && !self.takes_proposals {
            return Err(disguised_proposal().into());
        }
        let reader = plan.reader.as_ref().map_err(Refusal::clone)?;
        let limits = arrival.limits.avro();
        let read = match self.ignores_trailing_bytes {
            true => reader.read_padded(datum, limits),
            false => reader.read(datum, limits),
        };
        Ok(read.map_err(|error| {
            let is_padded = self.is_foreign && reader.read_padded(datum, limits).is_ok();
            let remedy = match is_padded {
                true => ": if its producer pads values, set `ForeignEvent::IGNORE_TRAILING_BYTES`",
                false => "",
            };
            undecodable(error.is_beyond_reader(), format_args!("{error}{remedy}"))
        })?)
    }
}

#[async_trait]
impl<T: Data> Decode<T> for AvroDecoder<T> {
    async fn decode(&self, arrival: &Arrival<'_>) -> Result<T, Unopened> {
        let (id, datum) = self.unframe(arrival)?;
        self.read(&*self.plan(id, arrival).await?, &datum, arrival)
    }

    async fn type_name(&self, arrival: &Arrival<'_>) -> Result<Option<String>, Unopened> {
        let (id, datum) = self.unframe(arrival)?;
        let plan = self.plan(id, arrival).await?;
        let name = plan.writer.name_in(&datum);
        Ok(name
            .map_err(|error| undecodable(false, error))?
            .map(Into::into))
    }
}

pub(super) fn disguised_proposal() -> Refusal {
    let detail = "its data is a proposal, whatever its headers say";
    Refusal::new(Reason::WrongClass, detail)
}

/// Sound data that this type cannot hold, such as a new enum symbol, is a genuine event's.
fn undecodable(is_beyond_reader: bool, detail: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        if is_beyond_reader {
            Reason::IncompatibleSchema
        } else {
            Reason::BadData
        },
        detail,
    )
}
