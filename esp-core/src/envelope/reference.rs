//! References from one event to others, and to evidence outside the log.

use std::fmt;

use esp_avro::__private::{Builder, Input, NodeId, Output, Step};
use esp_avro::Error;
use serde::{Deserialize, Serialize};

use crate::Data;

/// An event's identity, which no retry or replication changes.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "written::EventRef", into = "written::EventRef")]
pub struct EventRef {
    /// The source and then the id, in one allocation: every event makes and copies one of these.
    text: String,
    source_bytes: usize,
}

impl EventRef {
    /// The event with this `id` from this `source`.
    pub fn new(source: impl Into<String>, id: impl Into<String>) -> Self {
        Self::copied(&source.into(), &id.into())
    }

    #[inline]
    pub(crate) fn copied(source: &str, id: &str) -> Self {
        let mut text = String::with_capacity(source.len() + id.len());
        text.push_str(source);
        text.push_str(id);
        Self {
            text,
            source_bytes: source.len(),
        }
    }

    /// The CloudEvents `source`.
    #[inline]
    pub fn source(&self) -> &str {
        self.text.get(..self.source_bytes).unwrap_or_default()
    }

    /// The CloudEvents `id`, unique within the source.
    #[inline]
    pub fn id(&self) -> &str {
        self.text.get(self.source_bytes..).unwrap_or_default()
    }
}

/// The form that a reference takes in JSON, in Avro and in `Debug` output.
mod written {
    use super::{Data, Deserialize, Serialize};

    /// An event's identity, which no retry or replication changes.
    #[derive(Debug, Serialize, Deserialize, Data)]
    #[data(name = "esp.EventRef")]
    pub(super) struct EventRef {
        /// The CloudEvents source.
        source: String,
        /// The CloudEvents id, unique within the source.
        id: String,
    }

    impl From<super::EventRef> for EventRef {
        fn from(event: super::EventRef) -> Self {
            Self {
                source: event.source().into(),
                id: event.id().into(),
            }
        }
    }

    impl From<EventRef> for super::EventRef {
        fn from(event: EventRef) -> Self {
            Self::new(event.source, event.id)
        }
    }
}

impl Data for EventRef {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        written::EventRef::avro_describe(schema)
    }

    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        written::EventRef::avro_encode(&value.clone().into(), out)
    }

    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        written::EventRef::avro_decode(input).map(Into::into)
    }

    fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
        written::EventRef::avro_convert(step, input).map(Into::into)
    }

    fn avro_show(value: &Self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(value, f)
    }
}

impl fmt::Debug for EventRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        written::EventRef::from(self.clone()).fmt(f)
    }
}

impl fmt::Display for EventRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.id(), self.source())
    }
}

/// Something that supports an event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Evidence {
    /// Another event.
    Event(EventRef),
    /// Something outside the log.
    Document {
        /// Where it is.
        uri: String,
        /// A digest of its content, such as `sha256:<hex>`, if it could change.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<String>,
    },
}

impl From<EventRef> for Evidence {
    fn from(event: EventRef) -> Self {
        Self::Event(event)
    }
}
