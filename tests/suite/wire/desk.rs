//! Writing and opening records with no broker and no database.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use esp_core::__private::{Subscriptions, Unopened};
use esp_core::class::Authored;
use esp_core::transport::{Headers, Position, Record};
use esp_core::{
    Access, Actor, Classification, Deployment, Draft, Envelope, Event, EventRef, Evidence, OwnedBy,
    Producer, Reason, Refusal,
};
use esp_kafka::Registry;
use esp_testkit::TestRegistry;
use serde_json::{Map, Value};

use crate::contracts::*;
use crate::log::record_of;
use crate::records::RecordExt;

pub const TRACEPARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";

pub struct Desk {
    pub registry: TestRegistry,
    pub deployment: Deployment,
}

impl Desk {
    pub async fn new() -> Self {
        let registry = TestRegistry::start().await.unwrap();
        let client = Registry::new(registry.url()).unwrap();
        Self {
            deployment: Deployment::new().registry(client).origin("prod"),
            registry,
        }
    }

    pub async fn record<E: OwnedBy<Accounts, Class: Authored>>(&self, event: E) -> Record {
        record_of(draft(&self.deployment, event).await).await
    }

    /// A record with every attribute that a draft can set.
    pub async fn dressed<E: OwnedBy<Accounts, Class: Authored>>(&self, event: E) -> Record {
        let cause = self
            .record(deposited("a", 0))
            .await
            .with("ce_id", "cause-1");
        let cause = self.open::<Deposited>(&cause).await.unwrap();
        let draft = (draft(&self.deployment, event).await)
            .actor(Actor::human("staff:clerk"))
            .occurred_at(time("2024-02-29T13:00:00.25+01:00"))
            .expires_at(time("2024-03-01T00:00:00Z"))
            .sequence(u64::MAX)
            .sequence_epoch(u32::MAX)
            .classification(Classification::Confidential)
            .correlation_id("flow-1")
            .trace(TRACEPARENT, Some("acme=1".into()))
            .caused_by(cause.metadata())
            .extension("tenant", "zürich");
        record_of(evidence().into_iter().fold(draft, Draft::evidence)).await
    }

    pub async fn open<E: Event>(&self, record: &Record) -> Result<Envelope<E>, Unopened> {
        open(&self.deployment, record).await
    }

    pub async fn refusal<E: Event>(&self, record: &Record) -> Refusal {
        refusal::<E>(&self.deployment, record).await
    }
}

pub async fn producer<E: OwnedBy<Accounts>>(deployment: &Deployment) -> Producer<Accounts> {
    let builder = Producer::builder(deployment, Actor::service("accounts"));
    builder.publishes::<E>().start().await.unwrap()
}

pub async fn draft<E: OwnedBy<Accounts, Class: Authored>>(
    deployment: &Deployment,
    event: E,
) -> Draft<E> {
    producer::<E>(deployment).await.event(event)
}

/// Enough to read a [dressed](Desk::dressed) record.
pub fn cleared() -> Access {
    Access::new("testing", Classification::Confidential)
}

pub async fn open<E: Event>(
    deployment: &Deployment,
    record: &Record,
) -> Result<Envelope<E>, Unopened> {
    let mut subscriptions = Subscriptions::new(deployment);
    subscriptions.access(cleared());
    subscriptions.add::<Envelope<E>>();
    let opener = subscriptions.finish().unwrap();
    let opened = opener.open(record, Position::new(0, 0)).await?;
    Ok(opened.into_input().unwrap())
}

/// Why a record is refused without using up its id.
pub async fn refusal<E: Event>(deployment: &Deployment, record: &Record) -> Refusal {
    match open::<E>(deployment, record).await {
        Err(Unopened::Refused(refusal)) => refusal,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

#[track_caller]
pub fn assert_says(refusal: &Refusal, reason: Reason, words: &str) {
    assert_eq!(refusal.reason(), reason, "{refusal}");
    assert!(
        refusal.detail().contains(words),
        "no {words:?} in {refusal}"
    );
}

pub fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

pub fn evidence() -> [Evidence; 2] {
    let document = Evidence::Document {
        uri: "urn:doc:7".into(),
        digest: Some("sha256:00ff".into()),
    };
    [EventRef::new("urn:bank", "line-9").into(), document]
}

/// The headers as text, in order.
pub fn headers(record: &Record) -> Vec<(&str, &str)> {
    let text = |bytes| str::from_utf8(bytes).unwrap();
    let headers = record.headers().iter();
    headers
        .map(|(name, value)| (text(name), text(value.unwrap())))
        .collect()
}

/// The CloudEvents attribute that a header carries, as the Kafka binding maps them.
pub fn attribute_of(header: &str) -> Option<&str> {
    match header {
        "content-type" => Some("datacontenttype"),
        _ => header.strip_prefix("ce_"),
    }
}

/// The members of the same event in the structured mode.
pub fn members(record: &Record) -> Map<String, Value> {
    let mut members: Map<_, _> = (headers(record).into_iter())
        .filter_map(|(name, value)| Some((attribute_of(name)?.to_owned(), value.into())))
        .collect();
    let value = record.value().unwrap();
    match serde_json::from_slice(value) {
        Ok(json) => members.insert("data".into(), json),
        Err(_) => members.insert("data_base64".into(), STANDARD.encode(value).into()),
    };
    members
}

/// A record in the structured mode, with the topic and the key of `like`.
pub fn structured(like: &Record, json: &str) -> Record {
    like.rebuilt(|parts| parts.headers = Headers::new())
        .with("content-type", "application/cloudevents+json")
        .with_value(Some(json.as_bytes()))
}

pub fn as_structured(record: &Record) -> Record {
    structured(record, &Value::Object(members(record)).to_string())
}

pub fn with_schema_id(record: &Record, id: u32) -> Record {
    let value = [&[0], &id.to_be_bytes()[..], &record.value().unwrap()[5..]].concat();
    record.with_value(Some(&value))
}

pub fn schema_id(record: &Record) -> u32 {
    u32::from_be_bytes(record.value().unwrap()[1..5].try_into().unwrap())
}

/// Moves the schema's name from the value into a header, as Confluent's serializers can.
pub fn with_id_header(record: &Record, magic: u8, id: &[u8]) -> Record {
    record
        .plus(b"__value_schema_id", Some(&[&[magic], id].concat()))
        .with_value(Some(&record.value().unwrap()[5..]))
}
