//! Messages: the CloudEvents headers of the Kafka binary mode, and a payload.

use esp_core::Error;
use serde_json::{Map, Value, json};

use super::{KAFKA_BINDING, avro, extend, json_schema};
use crate::model::{Event, Format, Name, Product, Read, Version};
use crate::render::shape::Shape;
use crate::render::text::markdown;

/// The component that holds the headers of every message.
pub(super) const HEADERS: &str = "CloudEventHeaders";

const REQUIRED: [(&str, &str); 12] = [
    ("ce_specversion", "The version of CloudEvents: 1.0."),
    (
        "ce_id",
        "With the source, the event's identity. No retry changes it.",
    ),
    ("ce_source", "The product that carries it."),
    ("ce_type", "The type of event."),
    (
        "ce_subject",
        "What it is about. It is also the record's key.",
    ),
    ("ce_time", "When it occurred, in RFC 3339."),
    (
        "ce_recordedtime",
        "When its owner wrote it down, in RFC 3339.",
    ),
    ("ce_espclass", "What it claims."),
    (
        "ce_espversion",
        "The version of its contract. A new major is a new meaning.",
    ),
    (
        "ce_espauthority",
        "Whether it is authoritative, derived or translated.",
    ),
    ("ce_espactor", "Who caused it, as `kind:id`."),
    (
        "ce_dataclassification",
        "Its product's classification, or a higher one.",
    ),
];

const OPTIONAL: [(&str, &str); 18] = [
    ("content-type", "The format of the value."),
    (
        "ce_dataschema",
        "A URN with the fingerprint of the writer's schema.",
    ),
    ("ce_correlationid", "The business flow."),
    ("ce_causationid", "The id of the event that caused it."),
    (
        "ce_expirytime",
        "When it stops being relevant, in RFC 3339.",
    ),
    ("ce_traceparent", "W3C trace context."),
    ("ce_tracestate", "W3C trace context."),
    ("ce_esporigin", "The environment of first publication."),
    (
        "ce_espsequence",
        "The subject's version in its owner's store.",
    ),
    (
        "ce_espepoch",
        "The epoch in which its sequence counts, if not 0.",
    ),
    (
        "ce_espevidence",
        "A JSON array of references to what supports it.",
    ),
    (
        "ce_esplineage",
        "A JSON array of the events that it was derived from.",
    ),
    (
        "ce_espprocessing",
        "The version of the code that derived it.",
    ),
    ("ce_esprevises", "On a revision, the original's type."),
    ("ce_dssematerial", "The signature."),
    (
        "ce_espmajors",
        "The majors in which this event is published, newest first.",
    ),
    ("ce_deprecated", "`true` if its product is deprecated."),
    (
        "ce_deprecationsunset",
        "When its product stops taking events, in RFC 3339.",
    ),
];

pub(super) fn shared_headers() -> Value {
    let headers = REQUIRED.into_iter().chain(OPTIONAL);
    let headers =
        headers.map(|(name, what)| (name, json!({ "type": "string", "description": what })));
    json!({
        "type": "object",
        "properties": Value::from_iter(headers),
        "required": REQUIRED.map(|(name, _)| name),
    })
}

pub(super) fn id(name: &Name, version: Version) -> String {
    format!("{name}.v{}", version.major())
}

/// The named types of a JSON payload are added to `schemas`.
pub(super) fn published(
    source: &str,
    product: &Product,
    event: &Event,
    schemas: &mut Map<String, Value>,
) -> Result<Value, Error> {
    let mut message = outline(source, &event.name, event.version);
    let (content_type, payload) = match product.format {
        Format::Avro => ("application/avro", avro::payload(&event.schema)?),
        Format::Json => {
            let (shape, id) = (Shape::of(&event.schema), id(&event.name, event.version));
            (
                "application/json",
                json_schema::payload(&shape, &id, schemas),
            )
        }
    };
    message["description"] = markdown(&event.meaning).into();
    message["contentType"] = content_type.into();
    message["payload"] = payload;
    if product.format == Format::Avro {
        // The binding's keys for this are allowed only beside a server, and a catalog names none.
        message["x-esp-framing"] = "confluent".into();
    }

    let headers = &mut message["headers"]["properties"];
    headers["content-type"] = exactly(content_type);
    headers["ce_espclass"] = exactly(event.class.as_str());
    headers["ce_espauthority"] = match product.standings().as_slice() {
        [only] => exactly(only),
        several => json!({ "type": "string", "enum": several }),
    };
    if let Some(original) = &event.revises {
        headers["ce_esprevises"] = exactly(&original.name);
    }
    extend(
        &mut message,
        event,
        &["type", "meaning", "schema", "earlier"],
    )?;
    Ok(message)
}

/// A consumer's catalog has only its own view of another service's event.
pub(super) fn read(read: &Read) -> Result<Value, Error> {
    let mut message = outline(&read.source, &read.name, read.version);
    message["summary"] =
        "The payload is the reader's schema. The writer's may have more fields.".into();
    message["payload"] = avro::payload(&read.schema)?;
    extend(&mut message, read, &["type", "topic", "schema"])?;
    Ok(message)
}

fn outline(source: &str, name: &Name, version: Version) -> Value {
    json!({
        "name": name,
        "title": format!("{name} {version}"),
        "correlationId": { "location": "$message.header#/ce_correlationid" },
        "headers": {
            "type": "object",
            "allOf": [{ "$ref": format!("#/components/schemas/{HEADERS}") }],
            "properties": {
                "ce_specversion": exactly("1.0"),
                "ce_source": exactly(source),
                "ce_type": exactly(name),
                // The topic holds the major's other minors too.
                "ce_espversion": { "type": "string", "pattern": format!(r"^{}\.[0-9]+$", version.major()) },
            },
        },
        "bindings": { "kafka": { "bindingVersion": KAFKA_BINDING, "key": { "type": "string" } } },
    })
}

fn exactly(value: &str) -> Value {
    json!({ "type": "string", "const": value })
}
