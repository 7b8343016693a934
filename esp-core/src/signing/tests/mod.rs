//! The records, keys and edits that the tests of signing share.

mod keyring;
mod keys;
mod material;
mod records;
mod vectors;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::FutureExt;
use serde_json::Value;

use super::verification::Verified;
use super::*;
use crate::transport::{Headers, Record};
use crate::wire::{Attribute, CloudEvent};
use crate::{ActorKind, Reason};
use crate::{Error, ErrorKind};

const MATERIAL: &str = "ce_dssematerial";
const PATIENCE: std::time::Duration = std::time::Duration::MAX;

fn now<T>(future: impl Future<Output = T> + Send) -> T {
    future.now_or_never().expect("nothing here waits")
}

fn ed25519() -> PrivateKey {
    PrivateKey::generate_ed25519().unwrap()
}

fn both_algorithms() -> [PrivateKey; 2] {
    [ed25519(), PrivateKey::generate_p256().unwrap()]
}

fn entry(signer: &PrivateKey) -> Key {
    let public_key = signer.public_key().clone();
    Key::new(public_key, "till", "billing", [ActorKind::Service])
}

fn trusting(signer: &PrivateKey) -> Keyring {
    Keyring::new(vec![entry(signer)])
}

fn record(headers: &[(&str, &str)], value: &[u8]) -> Record {
    let headers = headers.iter().map(|(k, v)| (k, Some(v.as_bytes())));
    let value = Some(Bytes::copy_from_slice(value));
    Record::new("credits", Some("7".into()), headers.collect(), value)
}

/// Every known attribute but the signature.
fn signable() -> impl Iterator<Item = Attribute> {
    (Attribute::ALL.into_iter()).filter(|attribute| *attribute != Attribute::DsseMaterial)
}

fn sample(attribute: Attribute) -> &'static str {
    match attribute {
        Attribute::Time | Attribute::RecordedTime | Attribute::ExpiryTime => {
            "2026-05-13T09:49:12.123456Z"
        }
        _ => attribute.name(),
    }
}

/// A record with every known attribute, and the unknown one `tenant`.
fn full() -> Record {
    let known = signable().map(|attribute| (attribute.header(), sample(attribute)));
    let headers: Vec<_> = known.chain([("ce_tenant", "acme")]).collect();
    record(&headers, b"100 EUR")
}

fn signed(record: Record, signer: &dyn AnySigner) -> Record {
    now(sign(record, signer, PATIENCE)).unwrap()
}

/// Sets or removes a header.
fn with(record: &Record, name: &str, value: Option<&str>) -> Record {
    let others = record
        .headers()
        .iter()
        .filter(|(key, _)| *key != name.as_bytes());
    let mut headers: Headers = others.collect();
    if let Some(value) = value {
        headers.push(name, Some(value.as_bytes()));
    }
    let value = record.value().map(Bytes::copy_from_slice);
    Record::new(record.topic(), None, headers, value)
}

fn envelope(record: &Record) -> Value {
    decoded(record.headers().get(MATERIAL).unwrap())
}

fn decoded(base64: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(&STANDARD.decode(base64).unwrap()).unwrap()
}

fn with_envelope(record: &Record, envelope: &Value) -> Record {
    with(
        record,
        MATERIAL,
        Some(&STANDARD.encode(envelope.to_string())),
    )
}

fn verified(record: &Record, keyring: &Keyring) -> Result<Verified, Unverified> {
    now(verify(&CloudEvent::parse(record).unwrap(), keyring))
}

#[track_caller]
fn refusal(record: &Record, keyring: &Keyring) -> crate::Refusal {
    match verified(record, keyring) {
        Err(Unverified::Refused(refusal)) if refusal.reason() != Reason::UnknownKey => refusal,
        Err(Unverified::UnknownKey(refusal)) if refusal.reason() == Reason::UnknownKey => refusal,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

#[track_caller]
fn assert_bad(record: &Record, keyring: &Keyring, detail: &str) {
    let refusal = refusal(record, keyring);
    assert_eq!(refusal.reason(), Reason::BadSignature);
    assert!(refusal.detail().contains(detail), "{refusal}");
}

#[track_caller]
fn assert_config<T: std::fmt::Debug>(result: Result<T, Error>, message: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains(message), "{error}");
}
