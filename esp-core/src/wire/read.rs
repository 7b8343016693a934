//! From attributes to typed metadata.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::cloud_event::bad;
use super::{Attribute, CloudEvent, Quoted, Refusal, check_text, timestamp};
use crate::{Actor, Authority, Classification, EventClass, EventRef, Metadata, Version};

/// `declared` is the event's type if a contract has that name, which then need not be copied.
pub(crate) fn read_metadata(
    event: &CloudEvent<'_>,
    declared: Option<&'static str>,
) -> Result<Box<Metadata>, Refusal> {
    use Attribute as A;
    let read = Reading(event);
    read.required(A::SpecVersion, |text| (text == "1.0").then_some(()))?;
    let (source, id) = (read.name(A::Source)?, read.name(A::Id)?);
    let (event_type, subject) = (read.name(A::Type)?, read.name(A::Subject)?);
    let occurred_at = read.required(A::Time, timestamp::read)?;
    let recorded_at = if event.get(A::RecordedTime) == event.get(A::Time) {
        occurred_at
    } else {
        read.required(A::RecordedTime, timestamp::read)?
    };
    let mut extensions = BTreeMap::new();
    for (name, value) in event.extensions() {
        extensions.insert(name.into(), value.into());
    }
    Ok(Box::new(Metadata {
        identity: EventRef::copied(source, id),
        event_type: declared.map_or_else(|| event_type.to_owned().into(), Into::into),
        subject: subject.into(),
        class: read.required(A::Class, EventClass::from_label)?,
        version: read.required(A::Version, read_version)?,
        authority: read.required(A::Authority, Authority::from_label)?,
        actor: read.required(A::Actor, |text| Actor::parse(checked(text)?))?,
        occurred_at,
        recorded_at,
        classification: read.required(A::Classification, Classification::from_label)?,
        expires_at: read.optional(A::ExpiryTime, timestamp::read)?,
        correlation_id: read.optional(A::CorrelationId, name)?,
        causation_id: read.optional(A::CausationId, name)?,
        // A broken trace is no reason to refuse an event.
        traceparent: event.get(A::TraceParent).and_then(name),
        tracestate: event.get(A::TraceState).and_then(name),
        origin: read.optional(A::Origin, name)?,
        sequence: read.optional(A::Sequence, number)?,
        sequence_epoch: read.optional(A::Epoch, number)?.unwrap_or_default(),
        evidence: read.optional(A::Evidence, json)?.unwrap_or_default(),
        lineage: read.optional(A::Lineage, json)?.unwrap_or_default(),
        processing_version: read.optional(A::Processing, name)?,
        revises: read.optional(A::Revises, name)?,
        majors: read.optional(A::Majors, majors)?.unwrap_or_default(),
        signed_by: None,
        extensions,
    }))
}

struct Reading<'a>(&'a CloudEvent<'a>);

impl<'a> Reading<'a> {
    #[inline(always)]
    fn optional<T>(
        &self,
        attribute: Attribute,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        let text = self.0.get(attribute);
        text.map(|_| self.required(attribute, parse)).transpose()
    }

    #[inline]
    fn required<T>(
        &self,
        attribute: Attribute,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, Refusal> {
        let text = self.0.get(attribute);
        text.and_then(parse)
            .ok_or_else(|| unusable(attribute, text))
    }

    #[inline]
    fn name(&self, attribute: Attribute) -> Result<&'a str, Refusal> {
        let text = self.required(attribute, Some)?;
        check_text(attribute.name(), text).map_err(bad)?;
        Ok(text)
    }
}

#[cold]
fn unusable(attribute: Attribute, text: Option<&str>) -> Refusal {
    let name = attribute.name();
    match text {
        Some(text) => bad(format!("`{name}` cannot be {}", Quoted(text))),
        None => bad(format!("`{name}` is missing")),
    }
}

fn checked(text: &str) -> Option<&str> {
    check_text("", text).is_ok().then_some(text)
}

fn name(text: &str) -> Option<String> {
    checked(text).map(Into::into)
}

/// Digits only, where `parse` would take a sign too.
#[inline]
fn number<T: TryFrom<u64>>(digits: impl AsRef<[u8]>) -> Option<T> {
    let digits = Some(digits.as_ref()).filter(|digits| !digits.is_empty())?;
    let number = digits.iter().try_fold(0_u64, |number, digit| {
        number
            .checked_mul(10)?
            .checked_add(char::from(*digit).to_digit(10)?.into())
    });
    number?.try_into().ok()
}

/// Reads `major.minor`.
pub fn read_version(text: &str) -> Option<Version> {
    let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'.');
    Some(Version::new(number(parts.next()?)?, number(parts.next()?)?))
}

fn majors(text: &str) -> Option<Vec<u32>> {
    text.split(',').map(|major| number(major.trim())).collect()
}

fn json<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).ok()
}
