//! Short ways to call the codec with its default limits.

use std::fmt::Debug;

use esp_avro::{Data, Error, Limits, Reader, Schema, encode};
use serde_json::{Value, json};

pub(crate) fn try_write<T: Data>(value: &T) -> Result<Vec<u8>, Error> {
    let mut datum = Vec::new();
    encode(value, &mut datum, usize::MAX, &Limits::default()).map(|()| datum)
}

pub(crate) fn write<T: Data>(value: &T) -> Vec<u8> {
    try_write(value).unwrap()
}

pub(crate) fn parse(text: &str) -> Result<Schema, Error> {
    Schema::parse(text, &[], &Limits::default())
}

/// Reads a datum of a foreign writer.
pub(crate) fn read<T: Data>(writer: &Value, datum: &[u8]) -> Result<T, Error> {
    let writer = parse(&writer.to_string()).unwrap();
    Reader::new(&writer)?.read(datum, &Limits::default())
}

/// Writes one type and reads another.
pub(crate) fn evolve<W: Data, R: Data>(value: &W) -> Result<R, Error> {
    read(&json_of::<W>(), &write(value))
}

pub(crate) fn json_of<T: Data>() -> Value {
    serde_json::from_str(Schema::of::<T>().unwrap().json()).unwrap()
}

#[track_caller]
pub(crate) fn assert_round_trip<T: Data + PartialEq + Debug>(value: &T) {
    assert_eq!(&evolve::<T, T>(value).unwrap(), value);
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T, Error>, field: Option<&str>, reason: &str) {
    let Err(error) = result else {
        panic!("accepted, but should be refused with: {reason}");
    };
    assert!(error.to_string().contains(reason), "{error}");
    assert_eq!(error.field(), field, "{error}");
}

/// A record schema with the given names and types of fields.
pub(crate) fn record<const N: usize>(name: &str, fields: [(&str, Value); N]) -> Value {
    let fields = fields.map(|(name, kind)| json!({"name": name, "type": kind}));
    json!({"type": "record", "name": name, "fields": fields.as_slice()})
}

pub(crate) fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

/// Avro's encoding of each number in turn.
pub(crate) fn longs(numbers: &[i64]) -> Vec<u8> {
    numbers.iter().flat_map(write).collect()
}
