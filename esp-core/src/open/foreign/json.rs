//! Foreign JSON, which may come inside a wrapper that no header announces.
//!
//! Serde skips members that it does not know, so a wrapper can pass for its own content: its `id`
//! for the data's, and every other field for absent. Yet a type may also be written for the wrapper.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use super::ForeignFormat;
use super::format::Decoder;
use crate::contract::format::read_json;
use crate::open::decoder::{Decode, JsonDecoder};
use crate::open::{Arrival, Unopened};
use crate::wire::{Reason, Refusal, envelope, framing, glue, members};
use crate::{Deployment, Error, Json};

struct Wrapper {
    name: &'static str,
    /// A member that only the wrapper has.
    mark: &'static str,
    /// Those that can hold its content.
    content: &'static [&'static str],
}

const CLOUD_EVENT: Wrapper = Wrapper {
    name: "a CloudEvent with no content type",
    mark: "specversion",
    content: &["data", "data_base64"],
};

const CONNECT: Wrapper = Wrapper {
    name: "Kafka Connect's JSON with its schema",
    mark: "schema",
    content: &["payload"],
};

impl<T: DeserializeOwned + 'static> ForeignFormat<T> for Json {
    fn decoder(_: &Deployment, _: &str, _: bool) -> Result<Decoder<T>, Error> {
        let mut wants = Wants::Unknown;
        drop(T::deserialize(Probe(&mut wants)));
        if ["0", "[]"]
            .iter()
            .all(|it| serde_json::from_str::<T>(it).is_ok())
        {
            wants = Wants::Everything;
        }
        let json = JsonDecoder {
            has_personal_fields: false,
            read: read_json,
            schema: None,
        };
        Ok(Decoder(Box::new(Unwrapper { json, wants })))
    }
}

/// Which members of an object a type reads.
#[derive(Clone, Copy)]
enum Wants {
    Fields(&'static [&'static str]),
    /// It is a map, or any JSON.
    Everything,
    /// It is an enum, or has a flattened field.
    Unknown,
}

struct Unwrapper<T> {
    json: JsonDecoder<T>,
    wants: Wants,
}

impl<T> Unwrapper<T> {
    fn data(&self, arrival: &Arrival<'_>) -> Result<T, Unopened> {
        let value = arrival.event.data()?;
        let from_glue = glue::Framed::parse(value)
            .map(|it| it.data(arrival.limits))
            .transpose()?;
        let data = framing::json_text(from_glue.as_deref().unwrap_or(value));
        if from_glue.is_some() && envelope(data).is_some() {
            let detail = "it is a whole CloudEvent inside AWS Glue's framing, which needs the format `Custom`";
            return Err(Refusal::new(Reason::NotACloudEvent, detail).into());
        }
        let Some(payload) = connect_payload(data) else {
            return self.json.read_text(data, arrival);
        };
        let content = match envelope(payload) {
            Some(_) => {
                let detail = "it is a CloudEvent inside Kafka Connect's wrapper: set its converter's `schemas.enable=false`";
                Err(Refusal::new(Reason::NotACloudEvent, detail).into())
            }
            None => self.json.read_text(payload, arrival),
        };
        self.choose(&CONNECT, (data, payload), content, arrival)
    }

    /// `content`, which was read from `part`, unless `T` is written for the `whole`.
    fn choose(
        &self,
        wrapper: &Wrapper,
        (whole, part): (&[u8], &[u8]),
        content: Result<T, Unopened>,
        arrival: &Arrival<'_>,
    ) -> Result<T, Unopened> {
        let is_for_the_whole = match self.wants {
            Wants::Everything => true,
            Wants::Unknown => false,
            Wants::Fields(fields) => {
                let has_content = wrapper.content.iter().any(|it| fields.contains(it));
                let has_mark = fields.contains(&wrapper.mark);
                if !has_content && !has_mark {
                    return content;
                }
                let mut offered = members(part).into_iter().flatten();
                (has_mark && has_content) || offered.all(|(name, _)| !fields.contains(&&*name))
            }
        };
        let needs_content = || {
            let rest = members(whole).into_iter().flatten();
            let rest: BTreeMap<_, _> = rest
                .filter(|(name, _)| !wrapper.content.contains(&&**name))
                .collect();
            serde_json::to_vec(&rest).is_ok_and(|rest| self.json.read_text(&rest, arrival).is_err())
        };
        match (self.json.read_text(whole, arrival), content) {
            (Ok(whole), _) if is_for_the_whole => Ok(whole),
            (Ok(whole), Err(_)) if needs_content() => Ok(whole),
            (Ok(_), Ok(_)) => {
                let Wrapper {
                    name,
                    mark,
                    content,
                } = wrapper;
                let detail = format!(
                    "it is {name}, and the type could mean the whole or its `{0}`: for the whole, \
                     give it the fields `{mark}` and `{0}`; for the part, use the format `Custom`",
                    content[0]
                );
                Err(Refusal::new(Reason::IncompatibleSchema, detail).into())
            }
            (_, content) => content,
        }
    }
}

#[async_trait]
impl<T> Decode<T> for Unwrapper<T> {
    async fn decode(&self, arrival: &Arrival<'_>) -> Result<T, Unopened> {
        match arrival.event.unlabelled_envelope() {
            Some(whole) => {
                let part = arrival.event.data().unwrap_or_default();
                self.choose(&CLOUD_EVENT, (whole, part), self.data(arrival), arrival)
            }
            None => self.data(arrival),
        }
    }
}

/// What Connect's JSON converter wrapped, as it does unless `schemas.enable` is false.
fn connect_payload(json: &[u8]) -> Option<&[u8]> {
    // Most values are not such, and this spares them a second parse.
    str::from_utf8(json)
        .ok()
        .filter(|text| text.contains(r#""payload""#))?;
    let parts: BTreeMap<_, _> = members(json)?.into_iter().collect();
    let (schema, payload) = parts
        .get("schema")
        .zip(parts.get("payload"))
        .filter(|_| parts.len() == 2)?;
    let is_typed = |schema: Vec<(String, _)>| schema.iter().any(|(name, _)| name == "type");
    let is_schema =
        schema.get() == "null" || members(schema.get().as_bytes()).is_some_and(is_typed);
    is_schema.then_some(payload.get().as_bytes())
}

/// Notes what a type asks for, and gives it nothing.
struct Probe<'a>(&'a mut Wants);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no value"))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = Wants::Fields(fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        // A struct with a flattened field asks for a map too, but says that it expects a struct.
        if (&visitor as &dyn de::Expected).to_string() == "a map" {
            *self.0 = Wants::Everything;
        }
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct enum identifier ignored_any
    }
}
