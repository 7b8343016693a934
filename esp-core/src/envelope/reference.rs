//! References from one event to others, and to evidence outside the log.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Data;

/// An event's identity, which no retry or replication changes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, Data)]
#[data(name = "esp.EventRef")]
pub struct EventRef {
    /// The CloudEvents source.
    source: String,
    /// The CloudEvents id, unique within the source.
    id: String,
}

impl EventRef {
    /// The event with this `id` from this `source`.
    pub fn new(source: impl Into<String>, id: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            id: id.into(),
        }
    }

    /// The CloudEvents `source`.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The CloudEvents `id`, unique within the source.
    pub fn id(&self) -> &str {
        &self.id
    }
}

impl fmt::Display for EventRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.id, self.source)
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
