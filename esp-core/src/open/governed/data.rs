//! Decoding an event's data, and holding it against its attributes.

use async_trait::async_trait;
use esp_avro::__private::ciphertexts;

use crate::open::decoder::{AvroDecoder, Decode, JsonDecoder, check_format};
use crate::open::{Arrival, Erased, Unopened};
use crate::wire::{MediaType, Reason, Refusal};
use crate::{Event, EventContract, Metadata};

#[async_trait]
pub(super) trait DecodeEvent: Send + Sync {
    fn format(&self) -> MediaType;

    /// Does what `decode` does if that needs no waiting, and spares it a boxed future.
    fn decode_at_once(
        &self,
        arrival: &Arrival<'_>,
        event: &Metadata,
    ) -> Option<Result<Erased, Unopened>>;

    async fn decode(&self, arrival: &Arrival<'_>, event: &Metadata) -> Result<Erased, Unopened>;

    async fn unread_field(&self, arrival: &Arrival<'_>) -> Result<Option<String>, Unopened>;
}

pub(super) enum EventDecoder<E> {
    Avro(AvroDecoder<E>),
    Json(JsonDecoder<E>),
}

#[async_trait]
impl<E: Event> DecodeEvent for EventDecoder<E> {
    fn format(&self) -> MediaType {
        match self {
            Self::Avro(_) => MediaType::Avro,
            Self::Json(_) => MediaType::Json,
        }
    }

    fn decode_at_once(
        &self,
        arrival: &Arrival<'_>,
        event: &Metadata,
    ) -> Option<Result<Erased, Unopened>> {
        check_format(arrival, self.format()).ok()?;
        let data = match self {
            Self::Avro(decoder) => decoder.decode_at_once(arrival)?,
            Self::Json(decoder) => read_json(decoder, arrival),
        };
        Some(data.and_then(|data| accept(Box::new(data), event)))
    }

    async fn decode(&self, arrival: &Arrival<'_>, event: &Metadata) -> Result<Erased, Unopened> {
        check_format(arrival, self.format())?;
        let data = match self {
            Self::Avro(decoder) => decoder.decode(arrival).await?,
            Self::Json(decoder) => read_json(decoder, arrival)?,
        };
        accept(Box::new(data), event)
    }

    async fn unread_field(&self, arrival: &Arrival<'_>) -> Result<Option<String>, Unopened> {
        match self {
            Self::Avro(decoder) => decoder.unread_field(arrival).await,
            Self::Json(_) => Ok(None),
        }
    }
}

/// Serde reads an encrypted value without the record around it, so its place is checked afterwards.
fn read_json<E: Event>(decoder: &JsonDecoder<E>, arrival: &Arrival<'_>) -> Result<E, Unopened> {
    let data = decoder.read(arrival)?;
    if decoder.has_personal_fields {
        ciphertexts(&data).map_err(|error| Refusal::new(Reason::BadData, error))?;
    }
    Ok(data)
}

/// Holds the data against the attributes that came with it.
fn accept<E: Event>(data: Box<E>, event: &Metadata) -> Result<Erased, Unopened> {
    if data.subject() != event.subject {
        let detail = "its data is about another subject than its `subject` attribute";
        return Err(Refusal::new(Reason::WrongSubject, detail).into());
    }
    if event.revises() != E::CONTRACT.revises().map(EventContract::name) {
        let detail = "its `esprevises` is not the type that its contract revises";
        return Err(Refusal::new(Reason::BadAttribute, detail).into());
    }
    data.bindings()
        .map_or(Ok(()), |bindings| bindings.soundness)?;
    Ok(data)
}
