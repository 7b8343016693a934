//! The two ways of writing event data.

use esp_avro::Data;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Avro in Confluent's framing, with its schema in a registry.
#[derive(Debug)]
pub enum Avro {}

/// Plain JSON, through serde.
#[derive(Debug)]
pub enum Json {}

/// A serde failure, with the path to where it happened. Its text may quote the data.
pub(crate) type JsonFault = serde_path_to_error::Error<serde_json::Error>;

/// A type's serde implementations, captured where the compiler knows that it has them.
pub struct JsonCodec<T> {
    pub(crate) write: fn(&T) -> Result<Vec<u8>, JsonFault>,
    pub(crate) read: ReadJson<T>,
}

pub(crate) type ReadJson<T> = fn(&[u8]) -> Result<T, JsonFault>;

/// A format that can carry events of type `T`.
#[diagnostic::on_unimplemented(
    message = "`{T}` is on a product with `format = json`, so serde must be able to write and read it",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to `{T}`"
)]
pub trait Format<T> {
    /// Its serde implementations, if the format uses them.
    const JSON: Option<JsonCodec<T>>;
}

impl<T: Data> Format<T> for Avro {
    const JSON: Option<JsonCodec<T>> = None;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Format<T> for Json {
    const JSON: Option<JsonCodec<T>> = Some(JsonCodec {
        write: write_json,
        read: read_json,
    });
}

fn write_json<T: Serialize>(value: &T) -> Result<Vec<u8>, JsonFault> {
    let mut json = serde_json::Serializer::new(Vec::with_capacity(256));
    serde_path_to_error::serialize(value, &mut json)?;
    Ok(json.into_inner())
}

pub(crate) fn read_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, JsonFault> {
    // Tracking the path allocates at every field, so it is done only to explain a failure.
    serde_json::from_slice(json).map_err(|error| {
        let mut again = serde_json::Deserializer::from_slice(json);
        serde_path_to_error::deserialize::<_, T>(&mut again)
            .err()
            .unwrap_or_else(|| JsonFault::new(serde_path_to_error::Track::new().path(), error))
    })
}
