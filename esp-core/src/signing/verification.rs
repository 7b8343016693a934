//! Whether an event is as a trusted key signed it.

use super::dsse::{self, Envelope};
use super::{Key, KeyStatus, Keyring, statement};
use crate::wire::{Attribute, CloudEvent, Quoted};
use crate::{Error, ErrorKind, Reason, Refusal};

/// Proof that `key` signed the data, the core attributes and every known attribute but the trace.
/// Whether that key may sign this event is still to be checked.
#[derive(Debug)]
pub(crate) struct Verified {
    pub(crate) key: Key,
    extensions: Vec<String>,
}

impl Verified {
    /// Whether the event has this extension attribute, and the signature vouches for its value.
    pub(crate) fn covers(&self, extension_name: &str) -> bool {
        self.extensions.iter().any(|name| name == extension_name)
    }
}

#[derive(Debug)]
pub(crate) enum Unverified {
    Refused(Refusal),
    /// The key may be on its way to the keyring, so a later try can succeed.
    UnknownKey(Refusal),
    /// The keyring cannot be loaded, which says nothing about the event.
    Unavailable(Error),
}

/// Of several signatures, the first that verifies under a key that is not compromised counts.
pub(crate) async fn verify(
    event: &CloudEvent<'_>,
    keyring: &Keyring,
) -> Result<Verified, Unverified> {
    let material = event.get(Attribute::DsseMaterial);
    let material = material.filter(|material| !material.is_empty());
    let material = material.ok_or_else(|| refused(Reason::Unsigned, "it has no signature"))?;
    let bad = |fault| refused(Reason::BadSignature, fault);
    let envelope = Envelope::decode(material).map_err(bad)?;
    // No key can redeem a mismatch, so it is refused without waiting for one.
    let extensions = statement::compare(event, envelope.payload()).map_err(bad)?;
    let key = find_signer(&envelope, keyring).await?;
    Ok(Verified { key, extensions })
}

async fn find_signer(envelope: &Envelope, keyring: &Keyring) -> Result<Key, Unverified> {
    let message = dsse::message(dsse::PAYLOAD_TYPE, envelope.payload());
    let (mut outage, mut unknown, mut compromised, mut wrong) = (None, None, None, None);
    for (id, signature) in envelope.signatures() {
        match keyring.find(id).await {
            Err(error) => outage = Some(error),
            Ok(None) => unknown = Some(id),
            Ok(Some(key)) if key.public_key().accept(&message, signature).is_none() => {
                wrong = Some(id);
            }
            Ok(Some(key)) if key.status() == KeyStatus::Compromised => compromised = Some(key),
            Ok(Some(key)) => return Ok(key),
        }
    }
    // What may yet turn out well comes before what is final.
    Err(if let Some(error) = outage {
        let unavailable = Error::new(ErrorKind::Unavailable, format!("{error:#}"));
        Unverified::Unavailable(unavailable)
    } else if let Some(id) = unknown {
        let detail = format!("the keyring has no key {}", Quoted(id));
        Unverified::UnknownKey(Refusal::new(Reason::UnknownKey, detail))
    } else if let Some(key) = compromised {
        let detail = format!("key {} of `{}` is compromised", key.id(), key.principal());
        refused(Reason::CompromisedKey, detail)
    } else if let Some(id) = wrong {
        refused(
            Reason::BadSignature,
            format!("key {id} did not make the signature"),
        )
    } else {
        refused(Reason::BadSignature, "it has no signature with a key id")
    })
}

fn refused(reason: Reason, detail: impl std::fmt::Display) -> Unverified {
    Unverified::Refused(Refusal::new(reason, detail))
}
