//! JSON data, read within limits and explained without quoting it.

use esp_avro::Schema;
use serde_json::error::Category;
use serde_path_to_error::Segment;

use crate::Limits;
use crate::contract::format::{JsonFault, ReadJson};

pub(crate) struct Unread {
    pub(crate) detail: String,
    /// Whether it is JSON, and only not of this type.
    pub(crate) is_beyond_reader: bool,
}

/// `schema` says which fields are sensitive, for a type that has one.
pub(crate) fn read<T>(
    parse: ReadJson<T>,
    json: &[u8],
    limits: &Limits,
    schema: Option<&Schema>,
) -> Result<T, Unread> {
    let limit = limits.avro().max_depth();
    if depth(json) > limit {
        let detail = format!("the JSON nests deeper than the limit of {limit}");
        return Err(Unread {
            detail,
            is_beyond_reader: false,
        });
    }
    parse(json).map_err(|fault| Unread {
        detail: explain(&fault, schema),
        is_beyond_reader: fault.inner().classify() == Category::Data,
    })
}

fn depth(json: &[u8]) -> usize {
    let (mut level, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (in_string, byte) {
            (true, b'\\') => drop(bytes.next()),
            (_, b'"') => in_string = !in_string,
            (false, b'[' | b'{') => level += 1,
            (false, b']' | b'}') => level = level.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(level);
    }
    deepest
}

/// Serde's messages quote the value that they reject, so only their harmless parts are kept.
pub(crate) fn explain(fault: &JsonFault, schema: Option<&Schema>) -> String {
    const QUOTING: [&str; 4] = [
        "invalid type",
        "invalid value",
        "invalid length",
        "unknown variant",
    ];
    let message = fault.inner().to_string();
    let harmless = fault.inner().classify() != Category::Data
        || message.starts_with("missing field `")
        || message.starts_with("duplicate field `");
    let quoting = QUOTING.into_iter().find(|start| message.starts_with(start));
    let cause = match (quoting, message.rsplit_once(", expected ")) {
        _ if harmless => message,
        (Some(what), Some((_, expected))) => format!("{what}, expected {expected}"),
        _ => "its type does not accept the value".to_owned(),
    };

    // A map's keys are data too, and serde does not tell them from field names.
    let shown = |depth, name: &str| match schema {
        Some(schema) => !schema.has_sensitive_fields() || schema.has_field(name),
        None => depth == 0,
    };
    let path: Vec<_> = (fault.path().iter().enumerate())
        .map(|(depth, segment)| match segment {
            Segment::Seq { index } => index.to_string(),
            Segment::Map { key } if shown(depth, key) => key.clone(),
            _ => "*".to_owned(),
        })
        .collect();
    if path.is_empty() {
        cause
    } else {
        format!("field `{}`: {cause}", path.join("."))
    }
}
