//! What a caller asks to read, checked before any broker is asked.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};
use esp_core::transport::Bounds;
use esp_core::{Error, ErrorKind};

use crate::topic;

/// By partition: sorted, disjoint, and none of them empty.
pub(super) type Spans = BTreeMap<i32, Vec<Range<i64>>>;

/// What is wanted of one topic.
pub(super) enum Wanted {
    All,
    /// In Kafka's milliseconds.
    Times(Range<i64>),
    Offsets(Spans),
    /// What retention has left of them.
    Surviving(Spans),
    /// With no end.
    Onward {
        from_beginning: bool,
    },
}

/// Each topic once, in the caller's order.
pub(super) struct Request(pub(super) Vec<(String, Wanted)>);

impl Request {
    pub(super) fn check(topics: &[String], bounds: &Bounds) -> Result<Self, Error> {
        if let Bounds::Offsets(spans) | Bounds::Surviving(spans) = bounds
            && let Some((stray, ..)) = spans.iter().find(|(name, ..)| !topics.contains(name))
        {
            return Err(invalid(format!(
                "the offsets name the topic {stray:?}, which is not one of those read: {topics:?}"
            )));
        }
        let mut request = Vec::new();
        for name in topics {
            topic::check_name(name, ErrorKind::Invalid)?;
            if request.iter().all(|(seen, _)| seen != name) {
                request.push((name.clone(), wanted_of(name, bounds)?));
            }
        }
        Ok(Self(request))
    }

    pub(super) fn onward(name: &str, from_beginning: bool) -> Result<Self, Error> {
        topic::check_name(name, ErrorKind::Invalid)?;
        Ok(Self(vec![(name.into(), Wanted::Onward { from_beginning })]))
    }
}

fn wanted_of(topic: &str, bounds: &Bounds) -> Result<Wanted, Error> {
    match bounds {
        Bounds::All => Ok(Wanted::All),
        Bounds::Times(times) => Ok(Wanted::Times(millis(times.start)..millis(times.end))),
        Bounds::Offsets(spans) => spans_of(topic, spans).map(Wanted::Offsets),
        Bounds::Surviving(spans) => spans_of(topic, spans).map(Wanted::Surviving),
        _ => Err(invalid(format!("esp-kafka cannot read {bounds:?}"))),
    }
}

/// The first timestamp that is not before `time`. Negative ones have other meanings to a broker.
fn millis(time: DateTime<Utc>) -> i64 {
    let between = !time.timestamp_subsec_nanos().is_multiple_of(1_000_000);
    (time.timestamp_millis() + i64::from(between)).max(0)
}

fn spans_of(topic: &str, given: &[(String, i32, Range<i64>)]) -> Result<Spans, Error> {
    let mut all = Spans::new();
    for (_, partition, span) in given.iter().filter(|(name, ..)| name == topic) {
        // A partition that is named must exist, even if nothing is wanted of it.
        let spans = all.entry(*partition).or_default();
        if !span.is_empty() {
            spans.push(span.clone());
        }
    }
    for (partition, spans) in &mut all {
        let refuse = |what| Err(invalid(format!("`{topic}` partition {partition}: {what}")));
        spans.sort_unstable_by_key(|span| span.start);
        if let Some(span) = spans.first().filter(|span| span.start < 0) {
            return refuse(format!("the offsets {span:?} start below zero"));
        }
        let mut neighbours = spans.iter().zip(spans.iter().skip(1));
        if let Some((one, next)) = neighbours.find(|(one, next)| next.start < one.end) {
            return refuse(format!("the offsets {one:?} and {next:?} overlap"));
        }
    }
    Ok(all)
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
