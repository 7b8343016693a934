//! What a signature says about an event: the extension's `VERIFICATION_MATERIAL`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use chrono::{DateTime, NaiveDateTime, SecondsFormat};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::dsse::{self, Binary};
use crate::wire::{Attribute, CloudEvent, Quoted};

/// The core attributes, in the order in which they are hashed.
const CORE: [Attribute; 8] = [
    Attribute::Id,
    Attribute::Source,
    Attribute::SpecVersion,
    Attribute::Type,
    Attribute::ContentType,
    Attribute::DataSchema,
    Attribute::Subject,
    Attribute::Time,
];

#[derive(Serialize, Deserialize)]
struct Statement {
    core: Binary,
    #[serde(skip_serializing_if = "Option::is_none")]
    ext: Option<Binary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signedextattrs: Option<Vec<String>>,
}

/// The payload that covers all of `event`.
pub(super) fn describe(event: &CloudEvent<'_>) -> Result<Vec<u8>, String> {
    let mut names = Vec::new();
    for (name, value) in event.attributes() {
        check_not_empty(name, value)?;
        if !is_core(name) {
            names.push(name.to_owned());
        }
    }
    let names = Some(names).filter(|names| !names.is_empty());
    let ext = names.as_deref().map(|names| extension_digest(event, names));
    dsse::to_json(&Statement {
        core: core_digest(event)?,
        ext: ext.transpose()?,
        signedextattrs: names,
    })
}

/// Checks that `payload` describes `event`, and gives the extension attributes that it covers.
pub(super) fn compare(event: &CloudEvent<'_>, payload: &[u8]) -> Result<Vec<String>, String> {
    let statement: Statement = dsse::from_json(payload).ok_or("the signed payload is malformed")?;
    if statement.core != core_digest(event)? {
        return Err("its data or a core attribute is not what was signed".into());
    }
    let mut covered = match (statement.ext, statement.signedextattrs) {
        (None, None) => Vec::new(),
        (Some(digest), Some(names)) if !names.is_empty() => {
            if digest != extension_digest(event, &names)? {
                return Err("an extension attribute is not what was signed".into());
            }
            names
        }
        _ => return Err("`ext` and a non-empty `signedextattrs` must come together".into()),
    };
    covered.retain(|name| event.attribute(name).is_some_and(|value| !value.is_empty()));

    for (name, value) in event.attributes().filter(|(name, _)| must_be_signed(name)) {
        check_not_empty(name, value)?;
        if !is_core(name) && !covered.iter().any(|signed| signed == name) {
            return Err(format!("the signature leaves out `{name}`"));
        }
    }
    Ok(covered)
}

fn is_core(name: &str) -> bool {
    CORE.iter().any(|core| core.name() == name)
}

/// Decisions rest on every known attribute but the trace, which others may add on the way.
fn must_be_signed(name: &str) -> bool {
    use Attribute::{DsseMaterial, TraceParent, TraceState};
    let known = Attribute::named(name.as_bytes());
    !matches!(known, None | Some(DsseMaterial | TraceParent | TraceState))
}

/// An empty value hashes like an absent one, so anyone could have added it.
fn check_not_empty(name: &str, value: &str) -> Result<(), String> {
    match value {
        "" => Err(format!(
            "{} is empty, which no signature covers",
            Quoted(name)
        )),
        _ => Ok(()),
    }
}

fn core_digest(event: &CloudEvent<'_>) -> Result<Binary, String> {
    let mut digests = hash_each(event, CORE.map(Attribute::name))?;
    digests.update(Sha256::digest(event.data().unwrap_or_default()));
    Ok(Binary(digests.finalize().to_vec()))
}

fn extension_digest(event: &CloudEvent<'_>, names: &[String]) -> Result<Binary, String> {
    let mut seen = BTreeSet::new();
    for name in names {
        if is_core(name) || name == Attribute::DsseMaterial.name() {
            return Err(format!("`{name}` cannot be signed as an extension"));
        }
        if !seen.insert(name) {
            return Err(format!("{} is signed twice", Quoted(name)));
        }
    }
    let digests = hash_each(event, names.iter().map(String::as_str))?;
    Ok(Binary(digests.finalize().to_vec()))
}

fn hash_each<'a>(
    event: &CloudEvent<'_>,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Sha256, String> {
    let mut digests = Sha256::new();
    for name in names {
        digests.update(Sha256::digest(canonical(event, name)?.as_bytes()));
    }
    Ok(digests)
}

/// A header carries no type, so an attribute that is not a known timestamp is a string.
fn canonical<'a>(event: &'a CloudEvent<'_>, name: &str) -> Result<Cow<'a, str>, String> {
    use Attribute::{ExpiryTime, RecordedTime, Time};
    if event.is_untyped(name) {
        return Err(format!("{} has no CloudEvents type", Quoted(name)));
    }
    let text = event.attribute(name).unwrap_or_default();
    match Attribute::named(name.as_bytes()) {
        Some(Time | RecordedTime | ExpiryTime) if !text.is_empty() => whole_seconds(text)
            .map(Cow::Owned)
            .ok_or_else(|| format!("`{name}` is not a timestamp")),
        _ => Ok(text.into()),
    }
}

fn whole_seconds(timestamp: &str) -> Option<String> {
    let time = match DateTime::parse_from_rfc3339(timestamp) {
        Ok(time) => time.to_utc(),
        Err(_) => timestamp.parse::<NaiveDateTime>().ok()?.and_utc(),
    };
    Some(time.to_rfc3339_opts(SecondsFormat::Secs, true))
}
