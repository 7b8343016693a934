//! The CloudEvents project's own SDK reads what we write, and we read what it writes.

use cloudevents::event::SpecVersion;
use cloudevents::message::{self, BinaryDeserializer, BinarySerializer, MessageAttributeValue};
use cloudevents::{AttributesReader, Data, EventBuilder, EventBuilderV10};
use esp_core::transport::Record;
use esp_core::{Actor, EventRef};
use serde_json::json;

use super::desk::*;
use crate::contracts::*;
use crate::records::{RecordExt, bare};

/// Maps headers as the Kafka binding says, so that the SDK needs no rdkafka of its own.
struct OurRecord<'a>(&'a Record);

impl BinaryDeserializer for OurRecord<'_> {
    fn deserialize_binary<R, V: BinarySerializer<R>>(self, event: V) -> message::Result<R> {
        let version = SpecVersion::try_from(self.0.header("ce_specversion").unwrap())?;
        let mut event = event.set_spec_version(version.clone())?;
        for (header, value) in headers(self.0) {
            let value = MessageAttributeValue::String(value.into());
            event = match attribute_of(header) {
                None | Some("specversion") => event,
                Some(name) if version.attribute_names().contains(&name) => {
                    event.set_attribute(name, value)?
                }
                Some(name) => event.set_extension(name, value)?,
            };
        }
        event.end_with_data(self.0.value().unwrap().into())
    }
}

fn their_reading(record: &Record) -> cloudevents::Event {
    OurRecord(record).into_event().unwrap()
}

struct TheirWriting(Record);

impl BinarySerializer<Record> for TheirWriting {
    fn set_spec_version(self, version: SpecVersion) -> message::Result<Self> {
        Ok(Self(self.0.with("ce_specversion", version.as_str())))
    }

    fn set_attribute(self, name: &str, value: MessageAttributeValue) -> message::Result<Self> {
        match name {
            "datacontenttype" => Ok(Self(self.0.with("content-type", &value.to_string()))),
            _ => self.set_extension(name, value),
        }
    }

    fn set_extension(self, name: &str, value: MessageAttributeValue) -> message::Result<Self> {
        Ok(Self(self.0.with(&format!("ce_{name}"), &value.to_string())))
    }

    fn end_with_data(self, data: Vec<u8>) -> message::Result<Record> {
        Ok(self.0.with_value(Some(&data)))
    }

    fn end(self) -> message::Result<Record> {
        Ok(self.0.with_value(None))
    }
}

/// The event as the SDK writes it, in the binary and in the structured mode.
fn their_records(topic: &str, event: cloudevents::Event) -> [Record; 2] {
    let key = event.subject().unwrap().to_owned();
    let blank = bare(topic, "").rebuilt(|parts| parts.key = Some(key.into()));
    let structured = structured(&blank, &serde_json::to_string(&event).unwrap());
    [
        event.deserialize_binary(TheirWriting(blank)).unwrap(),
        structured,
    ]
}

#[tokio::test]
async fn the_sdk_reads_our_record() {
    let record = Desk::new().await.dressed(deposited("a", 1)).await;

    let event = their_reading(&record);

    assert_eq!(Some(event.id()), record.header("ce_id"));
    assert_eq!(event.source(), "urn:esp:accounts:movements");
    assert_eq!((event.ty(), event.subject()), ("test.deposited", Some("a")));
    assert_eq!(event.time(), Some(&time("2024-02-29T12:00:00.25Z")));
    assert_eq!(event.datacontenttype(), Some("application/avro"));
    assert_eq!(
        Some(event.dataschema().unwrap().as_str()),
        record.header("ce_dataschema")
    );
    assert_eq!(event.extension("espclass"), Some(&"state-change".into()));
    assert_eq!(
        event.data(),
        Some(&Data::Binary(record.value().unwrap().into()))
    );
    for (name, _) in event.iter_extensions() {
        let legal = name
            .bytes()
            .all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
        assert!(
            legal && name.len() <= 20,
            "CloudEvents does not allow the name {name}"
        );
    }
}

#[tokio::test]
async fn our_event_is_the_same_after_the_sdk_has_rewritten_it_in_either_mode() {
    let desk = Desk::new().await;
    let record = desk.dressed(deposited("a", 1)).await;
    let ours = desk.open::<Deposited>(&record).await.unwrap();

    for rewritten in their_records("movements", their_reading(&record)) {
        let theirs = desk.open::<Deposited>(&rewritten).await.unwrap();
        assert_eq!(
            (theirs.metadata(), theirs.data()),
            (ours.metadata(), ours.data())
        );
    }
}

#[tokio::test]
async fn we_read_an_event_that_the_sdk_built_in_either_mode() {
    let desk = Desk::new().await;
    let event = EventBuilderV10::new()
        .id("not a uuid")
        .source("urn:esp:accounts:signals")
        .ty("test.scored")
        .subject("a")
        .time("2024-02-29T13:00:00+01:00")
        .extension("espclass", "observation")
        .extension("espversion", "1.0")
        .extension("espauthority", "authoritative")
        .extension("espactor", "ai-agent:scorer")
        .extension("recordedtime", "2024-02-29T12:00:01Z")
        .extension("dataclassification", "internal")
        .extension("espsequence", 7)
        .extension("sampled", true)
        .data("application/json", json!({"score": 0.25, "account": "a"}));

    for record in their_records("signals", event.build().unwrap()) {
        let event = desk.open::<Scored>(&record).await.unwrap();
        let read = event.metadata();
        assert_eq!(event.data(), &scored("a", 0.25));
        assert_eq!(
            read.identity(),
            &EventRef::new("urn:esp:accounts:signals", "not a uuid")
        );
        assert_eq!(read.occurred_at(), time("2024-02-29T12:00:00Z"));
        assert_eq!(
            (read.actor(), read.sequence()),
            (&Actor::ai_agent("scorer"), Some(7))
        );
        assert_eq!(read.extensions()["sampled"], "true");
    }
}
