//! The payload of a JSON product: what serde writes for a type of this shape.
//!
//! Its Avro schema would not do, since Avro's own JSON spells unions, times and bytes otherwise.

use esp_avro::__private::{Field, Node, NodeId};
use serde_json::{Map, Value, json};

use crate::render::scalar::Scalar;
use crate::render::shape::{Shape, are_a_tuple, split_name};
use crate::render::text::markdown;

/// Adds the named types to `schemas`, under the message's id: two majors may each have their own.
pub(super) fn payload(shape: &Shape, id: &str, schemas: &mut Map<String, Value>) -> Value {
    let writer = Writer { shape, id };
    for (name, &ty) in &shape.named {
        let schema = match &shape[ty] {
            Node::Enum(choice) => json!({ "type": "string", "enum": choice.symbols }),
            _ => writer.record(shape.fields_of(name)),
        };
        schemas.insert(format!("{id}-{name}"), described(schema, shape.doc(ty)));
    }
    writer.schema(shape.root)
}

struct Writer<'a> {
    shape: &'a Shape,
    id: &'a str,
}

impl Writer<'_> {
    fn schema(&self, ty: NodeId) -> Value {
        if self.shape.personal(ty).is_some() {
            let ciphertext = json!({ "type": "string", "description": self.shape.describe(ty) });
            return json!({ "type": "object", "properties": { "ciphertext": ciphertext }, "required": ["ciphertext"] });
        }
        match &self.shape[ty] {
            Node::Primitive(..) | Node::Fixed(_) => self.shape.scalar(ty).map(of_scalar).into(),
            Node::Array(item) => json!({ "type": "array", "items": self.schema(*item) }),
            Node::Map(value) => {
                json!({ "type": "object", "additionalProperties": self.schema(*value) })
            }
            // Keys beside a `$ref` are ignored, and a field adds some.
            Node::Record(_) | Node::Enum(_) => {
                let name = self.shape.name(ty).unwrap_or_default();
                json!({ "allOf": [{ "$ref": format!("#/components/schemas/{}-{name}", self.id) }] })
            }
            Node::Union(branches) => {
                let is_option =
                    branches.len() == 2 && branches.iter().any(|it| self.shape.is_null(*it));
                let branch = |&ty: &NodeId| match self.shape.record(ty) {
                    Some((name, fields)) if !is_option => {
                        self.variant(ty, split_name(name).1, fields)
                    }
                    _ => self.schema(ty),
                };
                json!({ "oneOf": Value::from_iter(branches.iter().map(branch)) })
            }
        }
    }

    fn variant(&self, ty: NodeId, tag: &str, fields: &[Field]) -> Value {
        let content = match fields {
            [] => return json!({ "type": "string", "const": tag }),
            [lone] if lone.name == "value" => self.schema(lone.node),
            _ => self.schema(ty),
        };
        json!({ "type": "object", "properties": { tag: content }, "required": [tag] })
    }

    fn record(&self, fields: &[Field]) -> Value {
        if are_a_tuple(fields) {
            let items = fields.iter().map(|field| self.field(field));
            return json!({ "type": "array", "items": Value::from_iter(items) });
        }
        let properties = fields.iter().map(|field| (&field.name, self.field(field)));
        let required = fields.iter().filter(|field| field.default.is_none());
        json!({
            "type": "object",
            "properties": Value::from_iter(properties),
            "required": Value::from_iter(required.map(|field| field.name.as_str())),
        })
    }

    fn field(&self, field: &Field) -> Value {
        let mut schema = described(self.schema(field.node), field.doc.as_deref());
        if field.sensitive {
            schema["x-esp-sensitive"] = true.into();
        }
        if let Some(person) = &field.person {
            schema["x-esp-person"] = person.as_str().into();
        }
        if let Some(unit) = &field.unit {
            schema["x-esp-unit"] = unit.as_str().into();
        }
        schema
    }
}

fn described(mut schema: Value, doc: Option<&str>) -> Value {
    if let Some(doc) = doc {
        schema["description"] = markdown(doc).into();
    }
    schema
}

fn of_scalar(scalar: Scalar) -> Value {
    let (ty, format) = match scalar {
        Scalar::Null => return json!({ "type": "null" }),
        Scalar::Boolean => return json!({ "type": "boolean" }),
        Scalar::String => return json!({ "type": "string" }),
        Scalar::Bytes | Scalar::Fixed(_) => {
            return json!({ "type": "array", "items": { "type": "integer", "minimum": 0, "maximum": 255 } });
        }
        Scalar::Int => ("integer", "int32"),
        Scalar::Long => ("integer", "int64"),
        Scalar::Float => ("number", "float"),
        Scalar::Double => ("number", "double"),
        Scalar::Uuid => ("string", "uuid"),
        Scalar::Date => ("string", "date"),
        Scalar::Time(_) => ("string", "time-local"),
        Scalar::Timestamp(_) => ("string", "date-time"),
        Scalar::LocalTimestamp(_) => ("string", "date-time-local"),
        Scalar::Decimal { .. } | Scalar::BigDecimal(_) => ("string", "decimal"),
    };
    json!({ "type": ty, "format": format })
}
