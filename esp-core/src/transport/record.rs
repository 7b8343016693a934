//! A Kafka record, and its place in the log.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::Headers;

/// A Kafka record: bytes, with no claim about what they mean.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    topic: Arc<str>,
    key: Option<Bytes>,
    headers: Headers,
    value: Option<Bytes>,
}

impl Record {
    /// A record on `topic`.
    pub fn new(
        topic: impl Into<Arc<str>>,
        key: Option<Bytes>,
        headers: Headers,
        value: Option<Bytes>,
    ) -> Self {
        Self {
            topic: topic.into(),
            key,
            headers,
            value,
        }
    }

    /// The topic, as the cluster names it.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// Its value, with no copy.
    #[doc(hidden)]
    pub fn shared_value(&self) -> Option<Bytes> {
        self.value.clone()
    }

    /// The key, which picks the partition.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The headers.
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// The value. A tombstone has none.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// The bytes that key, headers and value take together.
    pub fn size(&self) -> usize {
        self.key().map_or(0, <[u8]>::len)
            + self.headers.as_packed().len()
            + self.value().map_or(0, <[u8]>::len)
    }
}

/// Shows no content: a record does not know which of its fields are sensitive.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("topic", &self.topic)
            .field("headers", &self.headers)
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}

/// Where in its topic a record stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    partition: i32,
    offset: i64,
}

impl Position {
    /// The record at `offset` of `partition`.
    pub fn new(partition: i32, offset: i64) -> Self {
        Self { partition, offset }
    }

    /// The partition.
    pub fn partition(self) -> i32 {
        self.partition
    }

    /// The offset in that partition.
    pub fn offset(self) -> i64 {
        self.offset
    }
}
