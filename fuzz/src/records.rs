//! Records as inputs: a topic, a key, a `name=value` line for each header, and a value.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use esp_core::__private::{Opened, Opener, Unopened, attributes};
use esp_core::transport::{Headers, Position, Record};
use futures_util::FutureExt;
use serde_json::json;

use crate::input::{join, parts};

/// Stands for a key or a value that is null.
const NULL: &[u8] = b"~";

pub fn from_input(input: &[u8]) -> Record {
    let [topic, key, headers, value] = parts(input);
    let headers = headers.split(|byte| *byte == b'\n').map(|line| {
        let mut sides = line.splitn(2, |byte| *byte == b'=');
        (sides.next().unwrap_or_default(), sides.next())
    });
    let [key, value] = [key, value].map(|it| (it != NULL).then(|| Bytes::copy_from_slice(it)));
    Record::new(
        String::from_utf8_lossy(topic),
        key,
        headers.collect(),
        value,
    )
}

pub fn to_input(record: &Record) -> Vec<u8> {
    let lines = record.headers().iter().map(|(name, value)| match value {
        Some(value) => [name, b"=", value].concat(),
        None => name.to_vec(),
    });
    let headers = lines.collect::<Vec<_>>().join(&b'\n');
    let [key, value] = [record.key(), record.value()].map(|it| it.unwrap_or(NULL));
    join(&[record.topic().as_bytes(), key, &headers, value])
}

/// The same topic and key, with other contents.
pub fn rebuilt(record: &Record, headers: Headers, value: Option<&[u8]>) -> Record {
    let [key, value] = [record.key(), value].map(|it| it.map(Bytes::copy_from_slice));
    Record::new(record.topic(), key, headers, value)
}

/// The same event in the structured mode, if it is in the binary mode and JSON can say it.
pub fn structured(record: &Record) -> Option<Record> {
    let is_type =
        |name: &[u8]| name.eq_ignore_ascii_case(b"content-type") || name == b"ce_datacontenttype";
    let mut types = record.headers().iter().filter(|(name, _)| is_type(name));
    let text = |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap_or(b"")).to_lowercase();
    if types.any(|(_, value)| text(value).contains("cloudevents")) {
        return None;
    }
    let attributes = attributes(record).ok()?;
    if attributes.contains_key("data") || attributes.contains_key("data_base64") {
        return None;
    }
    let mut event = json!(attributes);
    event["data_base64"] = json!(record.value().map(|it| BASE64_STANDARD.encode(it)));
    let others = record.headers().iter();
    let others = others.filter(|(name, _)| !name.starts_with(b"ce_") && !is_type(name));
    Some(holding(record, others.collect(), &event.to_string()))
}

/// The same topic and key, with an event in the JSON format.
pub fn holding(record: &Record, mut headers: Headers, event: &str) -> Record {
    headers.push("content-type", Some(b"application/cloudevents+json"));
    rebuilt(record, headers, Some(event.as_bytes()))
}

/// No record may pause a consumer whose registry and keyring are up.
pub fn open(opener: &Opener, record: &Record) -> Result<Opened, Unopened> {
    let opening = opener.open(record, Position::new(0, 0));
    match opening.now_or_never().expect("nothing here waits") {
        Err(Unopened::Unavailable(error)) => panic!("a record caused an outage: {error:#}"),
        verdict => verdict,
    }
}
