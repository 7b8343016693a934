//! From attributes to typed metadata.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;

use super::cloud_event::bad;
use super::{Attribute, CloudEvent, Quoted, Refusal, check_text};
use crate::{Actor, Authority, Classification, EventClass, EventRef, Metadata, Version};

pub(crate) fn read_metadata(event: &CloudEvent<'_>) -> Result<Metadata, Refusal> {
    use Attribute as A;
    let read = Reading(event);
    read.required(A::SpecVersion, |text| (text == "1.0").then_some(()))?;
    Ok(Metadata {
        identity: EventRef::new(read.name(A::Source)?, read.name(A::Id)?),
        event_type: read.name(A::Type)?,
        subject: read.name(A::Subject)?,
        class: read.required(A::Class, EventClass::from_label)?,
        version: read.required(A::Version, version)?,
        authority: read.required(A::Authority, Authority::from_label)?,
        actor: read.required(A::Actor, |text| Actor::parse(&name(text)?))?,
        occurred_at: read.required(A::Time, time)?,
        recorded_at: read.required(A::RecordedTime, time)?,
        classification: read.required(A::Classification, Classification::from_label)?,
        expires_at: read.optional(A::ExpiryTime, time)?,
        correlation_id: read.optional(A::CorrelationId, name)?,
        causation_id: read.optional(A::CausationId, name)?,
        // A broken trace is no reason to refuse an event.
        traceparent: event.get(A::TraceParent).and_then(name),
        tracestate: event.get(A::TraceState).and_then(name),
        origin: read.optional(A::Origin, name)?,
        sequence: read.optional(A::Sequence, number)?,
        evidence: read.optional(A::Evidence, json)?.unwrap_or_default(),
        lineage: read.optional(A::Lineage, json)?.unwrap_or_default(),
        revises: read.optional(A::Revises, name)?,
        majors: read.optional(A::Majors, majors)?.unwrap_or_default(),
        signed_by: None,
        extensions: event
            .extensions()
            .map(|(k, v)| (k.into(), v.into()))
            .collect(),
    })
}

struct Reading<'a>(&'a CloudEvent<'a>);

impl Reading<'_> {
    fn optional<T>(
        &self,
        attribute: Attribute,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        let invalid = |text| bad(format!("`{}` cannot be {}", attribute.name(), Quoted(text)));
        let text = self.0.get(attribute);
        text.map(|text| parse(text).ok_or_else(|| invalid(text)))
            .transpose()
    }

    fn required<T>(
        &self,
        attribute: Attribute,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Refusal> {
        let missing = || bad(format!("`{}` is missing", attribute.name()));
        self.optional(attribute, parse)?.ok_or_else(missing)
    }

    fn name(&self, attribute: Attribute) -> Result<String, Refusal> {
        let text = self.required(attribute, |text| Some(text.to_owned()))?;
        check_text(attribute.name(), &text).map_err(bad)?;
        Ok(text)
    }
}

fn name(text: &str) -> Option<String> {
    check_text("", text).is_ok().then(|| text.into())
}

fn time(text: &str) -> Option<DateTime<Utc>> {
    Some(DateTime::parse_from_rfc3339(text).ok()?.to_utc())
}

fn number<T: FromStr>(text: &str) -> Option<T> {
    let digits = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| digits)
}

fn version(text: &str) -> Option<Version> {
    let (major, minor) = text.split_once('.')?;
    Some(Version::new(number(major)?, number(minor)?))
}

fn majors(text: &str) -> Option<Vec<u32>> {
    text.split(',').map(|major| number(major.trim())).collect()
}

fn json<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).ok()
}
