//! DSSE material, verification and PEM.
//!
//! A change to base64 seldom survives decoding. So an input holds what is encoded in parts of its
//! own, and `$` marks where each goes: a record, then an envelope and its statement; or `pem`, then
//! a text and its DER.

#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use esp_core::__private::{Opener, Subscriptions};
use esp_core::signing::{Key, Keyring, PrivateKey, PublicKey, Signer};
use esp_core::transport::Record;
use esp_core::{ActorKind, Deployment, Envelope};
use esp_fuzz::payments::Received;
use esp_fuzz::repository::{self, Registry};
use esp_fuzz::{input, mutation, records};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::Value;

const MATERIAL: &str = "ce_dssematerial";

static OPENER: LazyLock<Opener> = LazyLock::new(|| {
    let key = |name: &str, context: &str| {
        let public = PublicKey::from_pem(key_file(&format!("{name}.pub"))).unwrap();
        Key::new(public, name, context, [ActorKind::Service])
    };
    let keyring = Keyring::new(vec![
        key("ed25519", "payments"),
        key("p256", "payments"),
        key("retired", "payments").retired(),
        key("compromised", "payments").compromised(),
        key("lending", "lending"),
    ]);
    let deployment = Deployment::new().registry(Registry::load());
    let mut subscriptions = Subscriptions::new(&deployment.keyring(keyring));
    subscriptions.add::<Envelope<Received>>();
    subscriptions.finish().unwrap()
});

/// The fuzzer cannot sign, so these are all that may ever be accepted.
static SIGNED: LazyLock<Vec<String>> = LazyLock::new(|| {
    let signed = repository::records().filter(|(_, it)| it["accepted"]["signed_by"].is_string());
    signed
        .map(|(record, _)| vouched(&record).unwrap())
        .collect()
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutation::mutate(data, size, max_size, seed)
});

fuzz_target!(init: input::plant(seeds()), |input: &[u8]| {
    if let [b"pem", text, der] = input::parts(input) {
        check_pem(&filled(text, der));
    } else if let Some(event) = vouched(&record(input)) {
        assert!(SIGNED.contains(&event), "nobody signed {event}");
    }
});

fn filled(text: &[u8], content: &[u8]) -> Vec<u8> {
    let sides: Vec<_> = text.splitn(2, |byte| *byte == b'$').collect();
    sides.join(BASE64_STANDARD.encode(content).as_bytes())
}

fn record(input: &[u8]) -> Record {
    let (record, [.., envelope, statement]) =
        (records::from_input(input), input::parts::<6>(input));
    let mut headers = record.headers().clone();
    if !envelope.is_empty() {
        let material = BASE64_STANDARD.encode(filled(envelope, statement));
        headers.push(MATERIAL, Some(material.as_bytes()));
    }
    records::rebuilt(&record, headers, record.value())
}

/// All that a handler is told, but for the fractions of seconds, which no signature covers.
fn vouched(record: &Record) -> Option<String> {
    let event: Envelope<Received> = records::open(&OPENER, record).ok()?.into_input().unwrap();
    let it = event.metadata();
    let times = [
        Some(it.occurred_at()),
        Some(it.recorded_at()),
        it.expires_at(),
    ];
    let seconds = times.map(|time| time.map(|time| time.timestamp()));
    let who = (
        it.signed_by().unwrap().id(),
        it.actor(),
        it.authority(),
        it.origin(),
    );
    let what = (
        it.identity(),
        it.event_type(),
        it.version(),
        it.class(),
        it.classification(),
    );
    let about = (
        it.subject(),
        it.sequence(),
        it.revises(),
        it.extensions(),
        event.data(),
    );
    let why = (
        it.correlation_id(),
        it.causation_id(),
        it.evidence(),
        it.lineage(),
    );
    let how = (it.processing_version(), it.traceparent(), it.tracestate());
    Some(format!("{:?}", (seconds, who, what, about, why, how)))
}

fn check_pem(text: &[u8]) {
    let (public, private) = (PublicKey::from_pem(text), PrivateKey::from_pem(text));
    assert!(
        public.is_err() || private.is_err(),
        "a secret passed for a public key"
    );
    if let Ok(key) = public {
        assert_eq!(PublicKey::from_pem(key.to_pem()).unwrap(), key);
    }
    if let Ok(key) = private {
        let again = PrivateKey::from_pem(&*key.to_pem()).unwrap();
        assert_eq!(again.public_key(), key.public_key());
    }
}

fn key_file(name: &str) -> Vec<u8> {
    repository::read(&format!("tests/vectors/keys/test-only-{name}.pem"))
}

fn seeds() -> Vec<Vec<u8>> {
    assert!(!SIGNED.is_empty());
    let mut seeds = Vec::new();
    for (record, _) in repository::records() {
        seeds.push(decoded(&record).unwrap_or_else(|| records::to_input(&record)));
        if record.headers().get(MATERIAL).is_some() && seeds.len() < 8 {
            seeds.extend(records::structured(&record).as_ref().map(records::to_input));
        }
    }
    for name in ["ed25519", "ed25519.pub", "p256", "p256.pub"] {
        let file = String::from_utf8(key_file(name)).unwrap();
        let lines: Vec<_> = file.lines().collect();
        let (begin, end) = (lines[0], lines[lines.len() - 1]);
        let der = BASE64_STANDARD.decode(lines[1..lines.len() - 1].concat());
        let text = format!("{begin}\n$\n{end}\n");
        seeds.push(input::join(&[b"pem", text.as_bytes(), &der.unwrap()]));
    }
    seeds
}

/// The opposite of [`record`].
fn decoded(record: &Record) -> Option<Vec<u8>> {
    let envelope = BASE64_STANDARD
        .decode(record.headers().get(MATERIAL)?)
        .ok()?;
    let mut envelope: Value = serde_json::from_slice(&envelope).ok()?;
    let statement = BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?;
    envelope["payload"] = "$".into();
    let others = (record.headers().iter()).filter(|(name, _)| *name != MATERIAL.as_bytes());
    let bare = records::to_input(&records::rebuilt(record, others.collect(), record.value()));
    Some(input::join(&[
        &bare,
        envelope.to_string().as_bytes(),
        &statement,
    ]))
}
