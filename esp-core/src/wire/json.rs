//! JSON data, read within limits and explained without quoting it.

use esp_avro::Schema;
use serde_json::error::Category;
use serde_path_to_error::Segment;

use crate::Limits;
use crate::contract::format::{JsonFault, ReadJson};

/// `schema` says which fields are sensitive, for a type that has one.
pub(crate) fn read<T>(
    parse: ReadJson<T>,
    json: &[u8],
    limits: &Limits,
    schema: Option<&Schema>,
) -> Result<T, String> {
    let limit = limits.avro().max_depth();
    if depth(json) > limit {
        return Err(format!("the JSON nests deeper than the limit of {limit}"));
    }
    parse(json).map_err(|fault| explain(&fault, schema))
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
    let shown = |name: &str| schema.is_none_or(|s| !s.has_sensitive_fields() || s.has_field(name));
    let path: Vec<_> = (fault.path().iter())
        .map(|segment| match segment {
            Segment::Seq { index } => index.to_string(),
            Segment::Map { key } if shown(key) => key.clone(),
            _ => "*".to_owned(),
        })
        .collect();
    if path.is_empty() {
        cause
    } else {
        format!("field `{}`: {cause}", path.join("."))
    }
}
