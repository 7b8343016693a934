//! The committed files that seeds are made from.

use std::collections::BTreeMap;

use async_trait::async_trait;
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::transport::Record;
use esp_core::{Error, ErrorKind};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn read(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).expect(path)
}

pub fn json<T: DeserializeOwned>(path: &str) -> T {
    serde_json::from_slice(&read(path)).expect(path)
}

#[derive(Deserialize)]
struct RecordVector {
    topic: String,
    key: Option<String>,
    headers: Vec<(String, Option<String>)>,
    value: Option<String>,
    verdict: Value,
}

/// The test vectors' records, each with its verdict.
pub fn records() -> impl Iterator<Item = (Record, Value)> {
    let vectors: Vec<RecordVector> = json("tests/vectors/records.json");
    vectors.into_iter().map(|it| {
        let headers = it.headers.iter();
        let headers = headers.map(|(name, value)| (name, value.as_deref().map(str::as_bytes)));
        let value = it.value.map(|value| hex::decode(value).unwrap().into());
        let record = Record::new(it.topic, it.key.map(Into::into), headers.collect(), value);
        (record, it.verdict)
    })
}

/// The schemas that those records refer to.
pub struct Registry(pub BTreeMap<u32, Schema>);

impl Registry {
    pub fn load() -> Self {
        let schemas: BTreeMap<u32, Value> = json("tests/vectors/schemas.json");
        let parse = |it: Value| Schema::parse(&it.to_string(), &[], &SchemaLimits::default());
        let schemas = schemas.into_iter().map(|(id, it)| (id, parse(it).unwrap()));
        Self(schemas.collect())
    }
}

#[async_trait]
impl SchemaRegistry for Registry {
    async fn register(&self, _: &Registration<'_>) -> Result<u32, Error> {
        Err(Error::new(ErrorKind::Config, "this registry is read-only"))
    }

    async fn schema(&self, id: SchemaId, _: &SchemaLimits) -> Result<Schema, Error> {
        let found = match id {
            SchemaId::Number(number) => self.0.get(&number).cloned(),
            _ => None,
        };
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, "there is no such schema"))
    }
}
