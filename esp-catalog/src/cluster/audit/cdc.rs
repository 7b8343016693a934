//! Recognising a database's changes as Debezium writes them.

use esp_core::registry::Schema;
use esp_core::transport::Record;
use serde_json::Value;

use super::writer::Attributes;

/// What shows that a record is a raw change to a table, if anything does.
pub(super) fn sign(
    record: &Record,
    attributes: &Attributes,
    schema: Option<&Schema>,
) -> Option<&'static str> {
    let is_envelope = |schema: &Schema| {
        ["before", "after", "source", "op"]
            .iter()
            .all(|it| schema.has_field(it))
    };
    if schema.is_some_and(is_envelope) {
        return Some("a Debezium envelope in Avro");
    }
    if attributes.contains_key("iodebeziumop") {
        return Some("a Debezium change as a CloudEvent");
    }
    record.value().and_then(json_sign).or_else(|| {
        // Debezium also puts these on the proper events that it relays from an outbox.
        let mut names = record.headers().iter().map(|(name, _)| name);
        let is_marked = names.any(|name| name.starts_with(b"__debezium"));
        (is_marked && !attributes.contains_key("source")).then_some("`__debezium` headers")
    })
}

fn json_sign(value: &[u8]) -> Option<&'static str> {
    // JSON may follow a schema id or a byte order mark.
    let ([0, _, _, _, _, text @ ..] | [0xEF, 0xBB, 0xBF, text @ ..] | text) = value;
    let json: Value = serde_json::from_slice(text).ok()?;
    // Kafka Connect's converter wraps it when it writes schemas.
    let body = json.get("schema").and(json.get("payload")).unwrap_or(&json);
    let has = |field| body.get(field).is_some();
    if has("op") && has("source") && (has("before") || has("after")) {
        Some("a Debezium envelope in JSON")
    } else {
        (has("__op") || has("__deleted")).then_some("a flattened Debezium row in JSON")
    }
}
