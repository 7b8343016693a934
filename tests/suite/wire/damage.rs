//! No record makes the opener panic, wait for ever, or pass on what contradicts its contract.

use std::collections::HashSet;

use async_trait::async_trait;
use esp_core::__private::{Opener, Subscriptions, Unopened};
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::transport::{Position, Record};
use esp_core::{Deployment, Envelope, Error, ErrorKind, Event, Metadata, Reason};
use fastrand::Rng;

use super::desk::*;
use crate::contracts::*;
use crate::records::{RecordExt, bare};

/// Knows `Deposited` as schema 1, and answers thousands of strange ids with no HTTP.
struct OneSchema;

#[async_trait]
impl SchemaRegistry for OneSchema {
    async fn register(&self, _: &Registration<'_>) -> Result<u32, Error> {
        Ok(1)
    }

    async fn schema(&self, id: SchemaId, _: &SchemaLimits) -> Result<Schema, Error> {
        match id {
            SchemaId::Number(1) => Ok(Schema::of::<Deposited>().unwrap()),
            _ => Err(Error::new(ErrorKind::NotFound, "no such schema")),
        }
    }
}

async fn samples() -> (Opener, Vec<Record>) {
    let desk = Desk::new().await;
    let avro = desk.dressed(deposited("a", 1)).await;
    let json = desk.dressed(scored("a", 0.5)).await;
    let by_header = with_id_header(&avro, 0, &1_u32.to_be_bytes());
    let mut subscriptions = Subscriptions::new(&Deployment::new().registry(OneSchema));
    subscriptions.access(cleared());
    subscriptions.add::<Envelope<Deposited>>();
    subscriptions.add::<Envelope<Scored>>();
    let records = vec![
        as_structured(&avro),
        as_structured(&json),
        by_header,
        avro,
        json,
    ];
    (subscriptions.finish().unwrap(), records)
}

/// Checks what must hold of any outcome, and gives the reason if there is one.
async fn judge(opener: &Opener, record: &Record) -> Option<Reason> {
    let refusal = match opener.open(record, Position::new(0, 0)).await {
        Ok(opened) => {
            match opened.input.downcast::<Envelope<Deposited>>() {
                Ok(event) => assert_agrees(event.data(), event.metadata(), record),
                Err(other) => {
                    let event = other.downcast::<Envelope<Scored>>().unwrap();
                    assert_agrees(event.data(), event.metadata(), record);
                }
            }
            return None;
        }
        Err(Unopened::Skipped) => return None,
        Err(Unopened::Unavailable(error)) => panic!("a record paused the consumer: {error}"),
        Err(Unopened::Refused(why) | Unopened::Missing(why) | Unopened::Unreadable(_, why)) => why,
    };
    let detail = refusal.detail();
    assert!(
        (1..2100).contains(&detail.len()) && !detail.contains(char::is_control),
        "{detail:?}"
    );
    Some(refusal.reason())
}

fn assert_agrees<E: Event>(data: &E, metadata: &Metadata, record: &Record) {
    assert_eq!(metadata.class(), E::CONTRACT.class());
    assert_eq!(metadata.version().major(), E::CONTRACT.version().major());
    assert_eq!(metadata.identity().source(), E::CONTRACT.product().source());
    assert_eq!(record.key(), Some(data.subject().as_bytes()));
    assert!(!metadata.identity().id().contains(char::is_control));
}

fn noise(rng: &mut Rng) -> Vec<u8> {
    let length = rng.usize(..40);
    (0..length).map(|_| rng.u8(..)).collect()
}

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let at = rng.usize(..=bytes.len());
    match (rng.u8(..6), bytes.get_mut(at)) {
        (0, Some(byte)) => *byte ^= 1 << rng.u8(..8),
        (1, Some(_)) => drop(bytes.remove(at)),
        (2, _) => bytes.truncate(at),
        (3, _) => drop(bytes.splice(at..at, noise(rng))),
        (4, _) => bytes.insert(at, rng.u8(b' '..b'~')),
        _ => {
            let run = rng
                .choice(["[", "{\"a\":", "9", "é", "\\ud800", "\0"])
                .unwrap();
            drop(bytes.splice(at..at, run.repeat(rng.usize(1..300)).into_bytes()));
        }
    }
}

fn mutated(rng: &mut Rng, record: &Record) -> Record {
    let headers = record.headers().iter();
    let mut headers: Vec<_> = headers
        .map(|(name, value)| (name.to_vec(), value.map(<[u8]>::to_vec)))
        .collect();
    let (mut key, mut value) = (
        record.key().unwrap().to_vec(),
        record.value().unwrap().to_vec(),
    );
    for _ in 0..rng.u8(1..4) {
        let header = rng.usize(..headers.len());
        match rng.u8(..12) {
            0 => mutate(rng, &mut key),
            1 => mutate(rng, &mut headers[header].0),
            2 => headers[header].1 = None,
            3 => headers.push((headers[header].0.clone(), Some(noise(rng)))),
            4..8 => mutate(rng, headers[header].1.get_or_insert_default()),
            _ => mutate(rng, &mut value),
        }
    }
    let headers = headers.iter().map(|(name, value)| (name, value.as_deref()));
    Record::new(
        record.topic(),
        Some(key.into()),
        headers.collect(),
        Some(value.into()),
    )
}

#[tokio::test]
async fn a_mutated_record_is_refused_or_agrees_with_its_contract() {
    use Reason::*;
    let (opener, samples) = samples().await;
    let mut rng = Rng::with_seed(3);
    let mut seen = HashSet::new();
    for sample in &samples {
        assert!(opener.open(sample, Position::new(0, 0)).await.is_ok());
        for _ in 0..2000 {
            seen.insert(judge(&opener, &mutated(&mut rng, sample)).await);
        }
    }
    let deep = [
        NotACloudEvent,
        BadAttribute,
        WrongSource,
        WrongSubject,
        UnknownSchema,
        WrongSchema,
        BadData,
    ];
    for outcome in deep.map(Some).into_iter().chain([None]) {
        assert!(seen.contains(&outcome), "no mutation ended in {outcome:?}");
    }
}

#[tokio::test]
async fn random_bytes_are_refused() {
    let (opener, samples) = samples().await;
    let mut rng = Rng::with_seed(4);
    for sample in samples.iter().cycle().take(2000) {
        let junk =
            bare(sample.topic(), noise(&mut rng)).plus(&noise(&mut rng), Some(&noise(&mut rng)));
        assert_eq!(judge(&opener, &junk).await, Some(Reason::NotACloudEvent));
        let behind_good_headers = sample.with_value(Some(&noise(&mut rng)));
        assert!(judge(&opener, &behind_good_headers).await.is_some());
    }
}

#[tokio::test]
async fn json_that_nests_without_end_takes_no_stack() {
    let (opener, samples) = samples().await;
    let json = samples.last().unwrap();
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    let mut members = members(json);
    members.insert("data".into(), "here".into());
    let inside = serde_json::Value::Object(members)
        .to_string()
        .replace("\"here\"", &deep);
    for (record, reason) in [
        (json.with_value(Some(deep.as_bytes())), Reason::BadData),
        (structured(json, &inside), Reason::BadData),
        (json.with("ce_espevidence", &deep), Reason::BadAttribute),
    ] {
        assert_eq!(judge(&opener, &record).await, Some(reason));
    }
}
