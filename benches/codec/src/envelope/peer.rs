//! cloudevents-sdk in the binary mode, with JSON data.
//!
//! Its own Kafka binding needs an older rdkafka, so this one implements the same traits. It copies
//! less than that one, which builds a map of all headers and a string for each name.

use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::Utc;
use cloudevents::event::SpecVersion;
use cloudevents::message::{
    self, BinaryDeserializer, BinarySerializer, MessageAttributeValue as Value,
};
use cloudevents::{Data, Event, EventBuilder, EventBuilderV10};
use esp_core::transport::{Headers, Record};
use url::Url;
use uuid::Uuid;

use crate::order::OrderPlaced;

const CONTENT_TYPE: &str = "content-type";
const SPEC_VERSION: &str = "ce_specversion";

/// Holds what is the same in every event, parsed once.
pub(super) struct Writer {
    topic: Arc<str>,
    source: String,
    event_type: String,
    schema: Url,
    extensions: Vec<(&'static str, String)>,
}

impl Writer {
    /// A writer of events with the attributes of `model`.
    pub(super) fn like(model: &Record) -> Result<Self> {
        let attribute = |name: &str| -> Result<String> {
            let value = model.headers().get(&format!("ce_{name}"));
            Ok(str::from_utf8(value.with_context(|| format!("no `{name}`"))?)?.to_owned())
        };
        let extensions = [
            "espclass",
            "espversion",
            "espauthority",
            "espactor",
            "dataclassification",
        ];
        Ok(Self {
            topic: model.topic().into(),
            source: attribute("source")?,
            event_type: attribute("type")?,
            schema: attribute("dataschema")?.parse()?,
            extensions: (extensions.into_iter())
                .map(|name| Ok((name, attribute(name)?)))
                .collect::<Result<_>>()?,
        })
    }

    pub(super) fn write(&self, order: &OrderPlaced) -> Result<Record> {
        let (now, subject) = (Utc::now(), order.order_id.to_string());
        let mut json = Vec::with_capacity(512);
        serde_json::to_writer(&mut json, order)?;
        let key = subject.clone().into();
        let mut event = EventBuilderV10::new()
            .id(Uuid::now_v7())
            .source(&self.source)
            .ty(&self.event_type)
            .subject(subject)
            .time(now)
            .extension("recordedtime", now.to_rfc3339())
            .data_with_schema("application/json", self.schema.clone(), json);
        for (name, value) in &self.extensions {
            event = event.extension(name, value.as_str());
        }
        let (headers, value) = event.build()?.deserialize_binary(Outgoing {
            headers: Headers::with_capacity(768),
            name: String::with_capacity(32),
        })?;
        let topic = Arc::clone(&self.topic);
        Ok(Record::new(
            topic,
            Some(key),
            headers,
            value.map(Into::into),
        ))
    }
}

pub(super) fn read(record: &Record) -> Result<(Event, OrderPlaced)> {
    let event = Incoming(record).into_event()?;
    let Some(Data::Binary(json)) = event.data() else {
        anyhow::bail!("the event has no data");
    };
    let order = serde_json::from_slice(json)?;
    Ok((event, order))
}

struct Outgoing {
    headers: Headers,
    /// Room for one header's name at a time.
    name: String,
}

type Parts = (Headers, Option<Vec<u8>>);

impl BinarySerializer<Parts> for Outgoing {
    fn set_spec_version(mut self, version: SpecVersion) -> message::Result<Self> {
        let version = version.as_str().as_bytes();
        self.headers.push(SPEC_VERSION, Some(version));
        Ok(self)
    }

    fn set_attribute(mut self, name: &str, value: Value) -> message::Result<Self> {
        self.name.clear();
        match name {
            "datacontenttype" => self.name.push_str(CONTENT_TYPE),
            _ => self.name.extend(["ce_", name]),
        }
        let text = match value {
            Value::String(text) | Value::UriRef(text) => text,
            Value::Uri(uri) => uri.into(),
            Value::DateTime(time) => time.to_rfc3339(),
            other => other.to_string(),
        };
        self.headers.push(&self.name, Some(text.as_bytes()));
        Ok(self)
    }

    fn set_extension(self, name: &str, value: Value) -> message::Result<Self> {
        self.set_attribute(name, value)
    }

    fn end_with_data(self, bytes: Vec<u8>) -> message::Result<Parts> {
        Ok((self.headers, Some(bytes)))
    }

    fn end(self) -> message::Result<Parts> {
        Ok((self.headers, None))
    }
}

struct Incoming<'a>(&'a Record);

impl BinaryDeserializer for Incoming<'_> {
    fn deserialize_binary<R, V: BinarySerializer<R>>(self, visitor: V) -> message::Result<R> {
        let headers = self.0.headers();
        let version = headers.get(SPEC_VERSION);
        let version = SpecVersion::try_from(text(version.unwrap_or_default())?)?;
        let core = version.attribute_names();
        let mut visitor = visitor.set_spec_version(version)?;
        for (header, value) in headers.iter() {
            let name = match text(header)? {
                SPEC_VERSION => None,
                CONTENT_TYPE => Some("datacontenttype"),
                header => header.strip_prefix("ce_"),
            };
            let (Some(name), Some(value)) = (name, value) else {
                continue;
            };
            let value = Value::String(text(value)?.to_owned());
            visitor = if core.contains(&name) {
                visitor.set_attribute(name, value)?
            } else {
                visitor.set_extension(name, value)?
            };
        }
        match self.0.value() {
            Some(value) => visitor.end_with_data(value.to_vec()),
            None => visitor.end(),
        }
    }
}

fn text(bytes: &[u8]) -> message::Result<&str> {
    str::from_utf8(bytes).map_err(|error| message::Error::Other {
        source: error.into(),
    })
}
