//! Records of Kafka Connect, which another esp crate takes apart, whether in JSON or in Avro.

use std::borrow::Cow;

use async_trait::async_trait;
use esp_avro::__private::to_connect_json;

use super::decoder::Decode;
use super::foreign::{Decoder, foreign_source};
use super::{Arrival, ForeignFormat, ForeignId, Registries, Unopened};
use crate::transport::Position;
use crate::wire::{Reason, Refusal, framing};
use crate::{Deployment, Error};

/// The format of whatever Kafka Connect's JSON and Avro converters write.
#[derive(Debug)]
pub enum Connect {}

/// A type that reads itself from a record of Kafka Connect.
pub trait Unpack: Sized {
    /// `key` and `value` should be JSON. Avro has been made into JSON with a schema.
    fn unpack(key: Option<&[u8]>, value: &[u8], position: Position) -> Result<Self, Misread>;
}

/// Why a record could not be unpacked. With an id, it holds back its subject.
#[derive(Debug)]
pub struct Misread(pub Option<ForeignId>, pub Refusal);

impl<T: Unpack + 'static> ForeignFormat<T> for Connect {
    fn decoder(deployment: &Deployment, topic: &str) -> Result<Decoder<T>, Error> {
        Ok(Decoder(Box::new(Unpacker {
            source: foreign_source(topic),
            registries: deployment.registries(topic),
        })))
    }
}

struct Unpacker {
    source: String,
    /// Only an Avro record needs them.
    registries: Result<Registries, Error>,
}

impl Unpacker {
    async fn json<'a>(
        &self,
        part: &'a [u8],
        id_header: &str,
        arrival: &Arrival<'_>,
    ) -> Result<Cow<'a, [u8]>, Unopened> {
        let id_header = arrival.record.headers().get(id_header);
        let Ok((id, datum)) = framing::unframe(id_header, part) else {
            return Ok(part.into());
        };
        let registries = self.registries.as_ref();
        let registries = registries.map_err(|error| Unopened::Unavailable(error.clone()))?;
        let schema = registries.writer(id, None, arrival.limits).await?;
        let json = to_connect_json(&schema, datum, arrival.limits.avro());
        let json = json.map_err(|error| Refusal::new(Reason::BadData, error))?;
        Ok(json.into_bytes().into())
    }
}

#[async_trait]
impl<T: Unpack> Decode<T> for Unpacker {
    async fn decode(&self, arrival: &Arrival<'_>) -> Result<T, Unopened> {
        let key = match arrival.record.key() {
            Some(key) => Some(self.json(key, "__key_schema_id", arrival).await?),
            None => None,
        };
        let value = self.json(arrival.event.data()?, framing::ID_HEADER, arrival);
        let value = value.await?;
        T::unpack(key.as_deref(), &value, arrival.position).map_err(|Misread(id, refusal)| match id
            .and_then(|id| id.into_identity(&self.source).ok())
        {
            Some(identity) => Unopened::Unreadable(identity.into(), refusal),
            None => refusal.into(),
        })
    }
}
