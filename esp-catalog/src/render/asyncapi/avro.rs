//! An Avro schema as a payload.

use esp_avro::__private::{Node, NodeId};
use esp_avro::Schema;
use esp_core::Error;
use serde_json::{Value, json};

use crate::render::invalid;
use crate::render::scalar::Scalar;
use crate::render::shape::Shape;
use crate::render::text::markdown;

/// The newest that AsyncAPI names.
const FORMAT: &str = "application/vnd.apache.avro+json;version=1.9.0";

/// The official parser holds numbers as JavaScript does.
const LARGEST_EXACT: u64 = (1 << 53) - 2;

pub(super) fn payload(schema: &Schema) -> Result<Value, Error> {
    let mut json =
        serde_json::from_str(schema.json()).map_err(|error| invalid(error.to_string()))?;
    adapt(&mut json, &Shape::of(schema));
    Ok(json!({ "schemaFormat": FORMAT, "schema": json }))
}

/// Changes nothing that bears on the bytes, or on the fingerprint.
fn adapt(json: &mut Value, shape: &Shape) {
    if let Value::Array(branches) = json {
        return branches.iter_mut().for_each(|it| adapt(it, shape));
    }
    if json.get("fields").is_some() {
        quote_awkward_defaults(json, shape);
    }
    shorten_aliases(json);
    // Tools show a doc as Markdown.
    if let Some(Value::String(doc)) = json.get_mut("doc") {
        *doc = markdown(doc);
    }
    for key in ["type", "fields", "items", "values"] {
        json.get_mut(key)
            .into_iter()
            .for_each(|it| adapt(it, shape));
    }
}

/// AsyncAPI allows no dot in an alias, so one from another namespace becomes an extension.
fn shorten_aliases(definition: &mut Value) {
    let own = format!("{}.", definition["namespace"].as_str().unwrap_or_default());
    let Some(Value::Array(aliases)) = definition.get_mut("aliases") else {
        return;
    };
    let mut others = Vec::new();
    for alias in std::mem::take(aliases) {
        let name = alias.as_str().unwrap_or_default();
        match name.strip_prefix(&own).unwrap_or(name) {
            simple if !simple.contains('.') => aliases.push(simple.into()),
            _ => others.push(alias),
        }
    }
    if !others.is_empty() {
        definition["x-esp-aliases"] = others.into();
    }
}

/// The full name of a definition. In the full form, none inherits its namespace.
fn full_name(definition: &Value) -> String {
    let name = definition["name"].as_str().unwrap_or_default();
    match definition["namespace"].as_str() {
        None | Some("") => name.into(),
        Some(namespace) => format!("{namespace}.{name}"),
    }
}

fn quote_awkward_defaults(record: &mut Value, shape: &Shape) {
    let fields = shape.fields_of(&full_name(record));
    let written = record["fields"].as_array_mut().into_iter().flatten();
    for (json, field) in written.filter_map(Value::as_object_mut).zip(fields) {
        if let Some(default) = &field.default
            && !is_portable(default, field.node, shape)
        {
            json.remove("default");
            json.insert("x-esp-default".into(), default.to_string().into());
        }
    }
}

/// Before Avro 1.12, a union's default had to be of its first branch. And a parser would follow a
/// map's `$ref` key, to a file or a URL.
fn is_portable(value: &Value, ty: NodeId, shape: &Shape) -> bool {
    let holds = |value: &Value, ty: &NodeId| is_portable(value, *ty, shape);
    match (&shape[ty], value) {
        (Node::Union(branches), _) => branches.first().is_some_and(|first| holds(value, first)),
        (Node::Array(item), Value::Array(items)) => items.iter().all(|it| holds(it, item)),
        (Node::Map(ty), Value::Object(map)) => {
            map.iter().all(|(key, it)| key != "$ref" && holds(it, ty))
        }
        (Node::Record(record), Value::Object(map)) => {
            let mut values =
                (record.fields.iter()).map(|field| (map.get(&field.name), &field.node));
            map.len() == record.fields.len()
                && values.all(|(it, ty)| it.is_some_and(|it| holds(it, ty)))
        }
        (Node::Enum(_), Value::String(_)) => true,
        _ => match (shape.scalar(ty), value) {
            (Some(Scalar::Null), _) => value.is_null(),
            (Some(Scalar::Float | Scalar::Double), _) => value.is_number(),
            (Some(_), Value::Number(number)) => number
                .as_i64()
                .is_some_and(|it| it.unsigned_abs() <= LARGEST_EXACT),
            (Some(_), Value::String(_) | Value::Bool(_)) => true,
            _ => false,
        },
    }
}
