//! Reading and altering raw records.

use bytes::Bytes;
use esp_core::transport::{Headers, Record};

pub trait RecordExt {
    fn header(&self, name: &str) -> Option<&str>;
    fn rebuilt(&self, change: impl FnOnce(&mut Parts)) -> Record;

    /// Replaces a header.
    fn with(&self, name: &str, value: &str) -> Record {
        self.without(name)
            .plus(name.as_bytes(), Some(value.as_bytes()))
    }

    /// Adds a header, even if it has one of that name.
    fn plus(&self, name: &[u8], value: Option<&[u8]>) -> Record {
        self.rebuilt(|parts| parts.headers.push(name, value))
    }

    fn without(&self, name: &str) -> Record {
        self.rebuilt(|parts| {
            parts.headers = parts
                .headers
                .iter()
                .filter(|h| h.0 != name.as_bytes())
                .collect();
        })
    }

    fn on(&self, topic: &str) -> Record {
        self.rebuilt(|parts| parts.topic = topic.into())
    }

    fn with_value(&self, value: Option<&[u8]>) -> Record {
        self.rebuilt(|parts| parts.value = value.map(Bytes::copy_from_slice))
    }
}

pub struct Parts {
    pub topic: String,
    pub key: Option<Bytes>,
    pub headers: Headers,
    pub value: Option<Bytes>,
}

impl RecordExt for Record {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers()
            .get(name)
            .map(|value| str::from_utf8(value).unwrap())
    }

    fn rebuilt(&self, change: impl FnOnce(&mut Parts)) -> Record {
        let mut parts = Parts {
            topic: self.topic().into(),
            key: self.key().map(Bytes::copy_from_slice),
            headers: self.headers().clone(),
            value: self.value().map(Bytes::copy_from_slice),
        };
        change(&mut parts);
        Record::new(parts.topic, parts.key, parts.headers, parts.value)
    }
}

/// A record as another team would write it: no key and no headers.
pub fn bare(topic: &str, value: impl AsRef<[u8]>) -> Record {
    let value = Bytes::copy_from_slice(value.as_ref());
    Record::new(topic, None, Headers::new(), Some(value))
}
