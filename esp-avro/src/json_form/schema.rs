//! The JSON Schema of a type's form.

use serde_json::{Map, Value, json};

use super::scalar::in_words;
use crate::Limits;
use crate::plain::{self, Style};
use crate::schema::{Field, Logical, Model, Node, NodeId, Primitive, Record};

/// With `shows_plaintext`, a `Personal` is the type that it holds.
pub(super) fn of(model: &Model, shows_plaintext: bool) -> Value {
    let mut writer = Writer {
        model,
        shows_plaintext,
        open: Vec::new(),
        recursive: Vec::new(),
    };
    let (mut schema, mut definitions) = (writer.node(model.root), Map::new());
    while let Some((id, record)) = writer.recursive.get(definitions.len()).copied() {
        definitions.insert(
            record.identity.name.full().into(),
            writer.record(id, record),
        );
    }
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema.sort_all_objects();
    schema
}

struct Writer<'a> {
    model: &'a Model,
    shows_plaintext: bool,
    /// The records that are being written, outermost first.
    open: Vec<NodeId>,
    /// Those that were found inside themselves.
    recursive: Vec<(NodeId, &'a Record)>,
}

impl<'a> Writer<'a> {
    fn node(&mut self, id: NodeId) -> Value {
        let model = self.model;
        match model.personal(&model[id]) {
            Some(holds) if self.shows_plaintext => return self.node(holds),
            Some(_) => {
                let schema = object(
                    [("ciphertext", json!({ "type": "string" }))],
                    ["ciphertext"],
                );
                return described(schema, Some("It is stored encrypted, and is not shown."));
            }
            None => {}
        }
        match &model[id] {
            Node::Record(record) if self.open.contains(&id) => {
                if self.recursive.iter().all(|it| it.0 != id) {
                    self.recursive.push((id, record));
                }
                json!({ "$ref": format!("#/$defs/{}", record.identity.name.full()) })
            }
            Node::Record(record) => self.record(id, record),
            Node::Enum(it) => {
                let schema = json!({ "type": "string", "title": it.identity.name.full(), "enum": it.symbols });
                described(schema, it.identity.doc.as_deref())
            }
            Node::Array(item) => json!({ "type": "array", "items": self.node(*item) }),
            Node::Map(value) => {
                json!({ "type": "object", "additionalProperties": self.node(*value) })
            }
            Node::Union(branches) => {
                let branch = |&id: &NodeId| match model.variant_name(branches, id) {
                    Some(name) => object([(name, self.node(id))], [name]),
                    None => self.node(id),
                };
                json!({ "anyOf": Value::from_iter(branches.iter().map(branch)) })
            }
            node => scalar(node),
        }
    }

    fn record(&mut self, id: NodeId, record: &'a Record) -> Value {
        self.open.push(id);
        let required = record
            .fields
            .iter()
            .filter(|it| it.default.is_none())
            .map(|it| &*it.name);
        let schema = object(
            record.fields.iter().map(|it| (&*it.name, self.field(it))),
            required,
        );
        self.open.pop();
        described(schema, record.identity.doc.as_deref())
    }

    fn field(&mut self, field: &Field) -> Value {
        let unit = field.unit.as_ref().map(|unit| format!("In {unit}."));
        let mut schema = described(
            described(self.node(field.node), unit.as_deref()),
            field.doc.as_deref(),
        );
        let default = field.default_datum.as_ref().and_then(|datum| {
            let text = plain::write_part(
                self.model,
                field.node,
                datum,
                &Limits::default(),
                Style::Form,
            );
            serde_json::from_str::<Value>(&text.ok()?).ok()
        });
        if let Some(default) = default {
            schema["default"] = default;
        }
        schema
    }
}

fn object<'a>(
    properties: impl IntoIterator<Item = (&'a str, Value)>,
    required: impl IntoIterator<Item = &'a str>,
) -> Value {
    json!({
        "type": "object",
        "properties": Value::from_iter(properties),
        "required": Value::from_iter(required),
        "additionalProperties": false,
    })
}

/// Puts `words` in front of the description.
fn described(mut schema: Value, words: Option<&str>) -> Value {
    if let Some(words) = words {
        let rest = schema["description"].as_str().unwrap_or_default();
        schema["description"] = format!("{words} {rest}").trim_end().into();
    }
    schema
}

fn scalar(node: &Node) -> Value {
    let schema = match (node, node.logical()) {
        (_, Some(&Logical::Decimal { scale, .. })) => {
            let places = if scale == 0 {
                String::new()
            } else {
                format!("(\\.[0-9]{{1,{scale}}})?")
            };
            // Validators warn of a format that they do not know.
            json!({ "type": "string", "title": "Decimal", "pattern": format!("^-?[0-9]+{places}$") })
        }
        (_, Some(Logical::Uuid)) => json!({ "type": "string", "format": "uuid" }),
        (_, Some(Logical::Date)) => json!({ "type": "string", "format": "date" }),
        (_, Some(Logical::Timestamp(_))) => json!({ "type": "string", "format": "date-time" }),
        // JSON Schema's formats for these demand an offset.
        (_, Some(Logical::Time(_) | Logical::LocalTimestamp(_))) => json!({ "type": "string" }),
        (Node::Primitive(Primitive::Null, _), _) => return json!({ "type": "null" }),
        (Node::Primitive(Primitive::Boolean, _), _) => return json!({ "type": "boolean" }),
        (Node::Primitive(Primitive::Int | Primitive::Long, _), _) => {
            return json!({ "type": "integer" });
        }
        (Node::Primitive(Primitive::Float | Primitive::Double, _), _) => {
            return json!({ "type": "number" });
        }
        (Node::Primitive(Primitive::String, _), _) => return json!({ "type": "string" }),
        _ => json!({ "type": "string", "contentEncoding": "base64" }),
    };
    described(schema, Some(&format!("Written as {}.", in_words(node))))
}
