//! Signing a record, with a key that may live elsewhere.

use std::any::Any;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::dsse::{self, Envelope};
use super::{Key, KeyStatus, Keyring, PrivateKey, PublicKey, statement};
use crate::timeout::with_timeout;
use crate::transport::Record;
use crate::wire::{Attribute, CloudEvent};
use crate::{Error, ErrorKind};

/// Not the events' payload type, so that a probe's signature is good for nothing else.
const PROBE_TYPE: &str = "urn:esp:signer-probe";

/// Something that signs with one key: a [`PrivateKey`], a KMS or an HSM.
#[async_trait]
pub trait Signer: Send + Sync + 'static {
    /// The public half of the key. It must never change.
    fn public_key(&self) -> &PublicKey;

    /// Signs `message`, which is not hashed yet: with plain Ed25519, or with ECDSA over its
    /// SHA-256, as DER or as `r` and `s` in 64 bytes. The result is checked before it is used,
    /// unless it is a [`PrivateKey`]'s.
    ///
    /// This runs for each event, while the caller's transaction is open. Report an outage as
    /// [`Unavailable`](ErrorKind::Unavailable), which is also what a call that outlasts the
    /// [`signer_timeout`](crate::ProducerBuilder::signer_timeout) counts as. A call may be
    /// cancelled or repeated, and must not block its thread.
    async fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error>;
}

/// A signer whose concrete type can still be asked for, so that no signer can claim to be ours.
pub(crate) trait AnySigner: Signer + Any {}

impl<S: Signer> AnySigner for S {}

/// Adds a signature over the value and every attribute.
pub(crate) async fn sign(
    record: Record,
    signer: &dyn AnySigner,
    timeout: Duration,
) -> Result<Record, Error> {
    let invalid = |fault| Error::new(ErrorKind::Invalid, fault).during("signing the event");
    let payload = CloudEvent::parse(&record)
        .map_err(|refusal| refusal.detail().to_owned())
        .and_then(|event| statement::describe(&event))
        .map_err(invalid)?;
    let message = dsse::message(dsse::PAYLOAD_TYPE, &payload);
    let signature = match (signer as &dyn Any).downcast_ref::<PrivateKey>() {
        // Its public key is derived from its secret and neither can change. Verifying would take
        // longer than signing does.
        Some(key) => key.sign(&message).await?,
        None => checked_signature(signer, &message, timeout).await?.into(),
    };
    let envelope = Envelope::new(payload, signer.public_key().id(), &signature);
    let material = envelope.encode().map_err(invalid)?;

    let mut headers = record.headers().clone();
    headers.push(Attribute::DsseMaterial.header(), Some(material.as_bytes()));
    let [key, value] = [record.key(), record.value()].map(|part| part.map(Bytes::copy_from_slice));
    Ok(Record::new(record.topic(), key, headers, value))
}

/// Checks at start-up that `signer` works and may still sign, and gives its entry if it has one.
pub(crate) async fn check_signer(
    signer: &dyn Signer,
    keyring: Option<&Keyring>,
    timeout: Duration,
) -> Result<Option<Key>, Error> {
    checked_signature(signer, &dsse::message(PROBE_TYPE, b"probe"), timeout).await?;
    let Some(keyring) = keyring else {
        return Ok(None);
    };
    match keyring.find(signer.public_key().id()).await? {
        Some(key) if key.status() != KeyStatus::Active => Err(Error::config(format!(
            "the keyring lists signing key {} of `{}` as {}: sign with an active key",
            key.id(),
            key.principal(),
            key.status(),
        ))),
        listed => Ok(listed),
    }
}

/// A KMS alias can move to another key at any time, and a bad signature cannot be mended once
/// its transaction has committed. So each one is verified, and not just the first.
async fn checked_signature(
    signer: &dyn Signer,
    message: &[u8],
    timeout: Duration,
) -> Result<[u8; 64], Error> {
    let key = signer.public_key();
    let signing = |error: Error| error.during(format_args!("signing with key {}", key.id()));
    let signed = with_timeout(timeout, "the signer", signer.sign(message));
    let signature = signed.await.map_err(signing)?;
    key.accept(message, &signature).ok_or_else(|| {
        signing(Error::config(
            "the signature does not match the signer's public key: \
             check that it signs with that key, and is given the message and not a digest",
        ))
    })
}
