//! The committed vectors, answered by each of the three implementations.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::time::Duration;

use bytes::Bytes;
use esp_core::registry::{Schema, SchemaLimits};
use esp_core::transport::{Headers, Publish, Record};
use esp_testkit::Stack;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::bank::Bank;
use super::program::{JAVA, PYTHON, Peer, VECTORS};
use super::verdict::Verdict;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;

#[derive(Deserialize)]
struct FingerprintVector {
    name: String,
    schema: Value,
    #[serde(flatten)]
    answer: Fingerprint,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Fingerprint {
    canonical: String,
    dataschema: String,
}

#[derive(Deserialize)]
struct PartitionVector {
    key: String,
    partitions: Partitions,
}

/// The partition that is chosen, by the number that a topic has.
type Partitions = BTreeMap<i32, i32>;

#[derive(Deserialize)]
struct RecordVector {
    name: String,
    #[serde(default)]
    as_esp_writes_it: bool,
    topic: String,
    key: Option<String>,
    headers: Vec<(String, Option<String>)>,
    value: Option<String>,
    verdict: Verdict,
}

impl RecordVector {
    fn record(&self) -> Record {
        let headers = (self.headers.iter())
            .map(|(name, value)| (name.as_bytes(), value.as_deref().map(str::as_bytes)));
        let key = self.key.clone().map(Bytes::from);
        let value = (self.value.as_ref()).map(|value| hex::decode(value).unwrap().into());
        Record::new(&*self.topic, key, headers.collect(), value)
    }
}

#[test]
fn esp_computes_the_fingerprints() {
    let vectors = fingerprints();
    assert!(!vectors.is_empty());
    for vector in vectors {
        let (name, text) = (vector.name, vector.schema.to_string());
        let schema = Schema::parse(&text, &[], &SchemaLimits::default()).unwrap();
        let urn = format!(
            "urn:esp:schema:sha256:{}",
            hex::encode(schema.fingerprint())
        );
        assert_eq!(urn, vector.answer.dataschema, "{name}");
        // esp does not show the text that it hashes, but an equal digest means an equal text.
        let digest = Sha256::digest(vector.answer.canonical);
        assert_eq!(schema.fingerprint()[..], digest[..], "{name}");
    }
}

#[tokio::test]
async fn esp_chooses_the_partitions() {
    let stack = Stack::embedded().await.unwrap();
    let publisher = stack.kafka().publisher().unwrap();
    let vectors = partitions();
    for count in vectors[0].partitions.keys() {
        let topic = format!("of-{count}");
        stack.create_topic(&topic, *count).await.unwrap();
    }

    let mut answers = Vec::new();
    for vector in vectors {
        let mut answer = Partitions::new();
        for count in vector.partitions.into_keys() {
            let key = Some(vector.key.clone().into());
            let record = Record::new(format!("of-{count}"), key, Headers::new(), None);
            answer.insert(count, publisher.publish(&record).await.unwrap().partition());
        }
        answers.push(answer);
    }
    check_partitions(answers);
}

#[tokio::test]
async fn esp_gives_each_record_its_verdict() {
    let stack = Stack::embedded().await.unwrap();
    for (id, schema) in load::<BTreeMap<u32, Value>>("schemas") {
        let registry = stack.test_registry().unwrap();
        assert_eq!(registry.plant("vectors", &schema.to_string()), id);
    }
    let bank = Bank::new(stack.registry(), "").await;

    let mut answers = Vec::new();
    for (number, vector) in records().iter().enumerate() {
        // A consumer for each, because the vectors share ids and subjects.
        let name = format!("c{number}");
        let consumer = bank.consumer(&name).schema_wait(Duration::ZERO);
        deliver(&consumer.build().unwrap(), [vector.record()]).await;
        let mut verdicts = bank.verdicts(&name).await;
        assert!(verdicts.len() <= 1, "{}: {verdicts:?}", vector.name);
        answers.push(verdicts.pop().unwrap_or(Verdict::Skipped));
        bank.clear_journal().await;
    }
    check_records(answers);
}

#[tokio::test]
async fn esp_writes_the_records_that_are_marked_as_its_own() {
    let stack = Stack::embedded().await.unwrap();
    let bank = Bank::new(stack.registry(), "").await;
    let lasting = |record: Record| {
        let new_each_time = ["ce_id", "ce_recordedtime", "ce_dssematerial"];
        (new_each_time.iter()).fold(record, |record, name| record.without(name))
    };

    let mut own = records();
    own.retain(|vector| vector.as_esp_writes_it);
    assert!(!own.is_empty());
    for vector in own {
        let Verdict::Accepted(event) = &vector.verdict else {
            panic!("esp would not write {}", vector.name);
        };
        let written = record_of(bank.draft(event).await).await;
        assert_eq!(
            lasting(written),
            lasting(vector.record()),
            "{}",
            vector.name
        );
    }
}

#[test]
#[ignore = "needs Java and Maven: run scripts/test"]
fn java_agrees_with_the_vectors() {
    agrees_with_the_vectors(JAVA);
}

#[test]
#[ignore = "needs Python and its packages: run scripts/test"]
fn python_agrees_with_the_vectors() {
    agrees_with_the_vectors(PYTHON);
}

fn agrees_with_the_vectors(peer: Peer) {
    check_fingerprints(peer.answers("fingerprints"));
    check_partitions(peer.answers("partitions"));
    check_records(peer.answers("records"));
}

fn check_fingerprints(answers: Vec<Fingerprint>) {
    let expected = fingerprints().into_iter();
    check(answers, expected.map(|it| (it.name, it.answer)).collect());
}

fn check_partitions(answers: Vec<Partitions>) {
    let expected = partitions().into_iter();
    check(
        answers,
        expected.map(|it| (it.key, it.partitions)).collect(),
    );
}

fn check_records(answers: Vec<Verdict>) {
    let expected = records().into_iter();
    check(answers, expected.map(|it| (it.name, it.verdict)).collect());
}

fn check<T: Debug + PartialEq>(answers: Vec<T>, expected: Vec<(String, T)>) {
    assert!(!expected.is_empty());
    assert_eq!(answers.len(), expected.len());
    let wrong: Vec<_> = (answers.iter().zip(&expected))
        .filter(|(answer, (_, expected))| *answer != expected)
        .map(|(answer, (name, expected))| format!("{name:?}: {answer:?}, not {expected:?}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn fingerprints() -> Vec<FingerprintVector> {
    load("fingerprints")
}

fn partitions() -> Vec<PartitionVector> {
    load("partitions")
}

fn records() -> Vec<RecordVector> {
    load("records")
}

fn load<T: DeserializeOwned>(name: &str) -> T {
    serde_json::from_slice(&fs::read(format!("{VECTORS}/{name}.json")).unwrap()).unwrap()
}
