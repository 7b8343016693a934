//! From a schema's full form to its shape. The schema is valid, so nothing is checked again.

use std::collections::BTreeMap;

use esp_avro::Schema;
use esp_core::Error;
use serde_json::Value;

use super::{Field, Kind, Named, Scalar, Shape, Type, split_name};
use crate::render::invalid;

impl Shape {
    pub(in crate::render) fn of(schema: &Schema) -> Result<Self, Error> {
        let json = serde_json::from_str(schema.json());
        let json = json.map_err(|cause| invalid("a schema nests too deep").caused_by(cause))?;
        let mut reader = Reader::default();
        let root = reader.read(&json, "");
        Ok(Self {
            root,
            named: reader.named,
        })
    }
}

/// The full name of a definition. In the full form, none inherits its namespace.
pub(in crate::render) fn full_name(definition: &Value) -> String {
    let name = definition["name"].as_str().unwrap_or_default();
    match definition["namespace"].as_str() {
        None | Some("") => name.into(),
        Some(namespace) => format!("{namespace}.{name}"),
    }
}

#[derive(Default)]
struct Reader {
    named: BTreeMap<String, Named>,
    /// What each full name stands for, from the start of its definition.
    defined: BTreeMap<String, Type>,
}

impl Reader {
    fn read(&mut self, json: &Value, namespace: &str) -> Type {
        if let Value::Array(branches) = json {
            return Type::Union(branches.iter().map(|it| self.read(it, namespace)).collect());
        }
        let word = json.as_str().or(json["type"].as_str()).unwrap_or_default();
        match (word, json.is_object()) {
            ("array", true) => Type::Array(Box::new(self.read(&json["items"], namespace))),
            ("map", true) => Type::Map(Box::new(self.read(&json["values"], namespace))),
            ("record" | "enum", true) => self.define(json),
            ("fixed", true) => {
                let size = json["size"].as_u64().unwrap_or_default();
                let fixed = Type::Scalar(annotated(Scalar::Fixed(size), json));
                self.defined.insert(full_name(json), fixed.clone());
                fixed
            }
            _ => match primitive(word) {
                Some(primitive) => Type::Scalar(annotated(primitive, json)),
                None => {
                    let local = self.defined.get(&format!("{namespace}.{word}"));
                    let found = local
                        .filter(|_| !word.contains('.'))
                        .or(self.defined.get(word));
                    found.cloned().unwrap_or(Type::Named(word.into()))
                }
            },
        }
    }

    fn define(&mut self, json: &Value) -> Type {
        let name = full_name(json);
        self.defined.insert(name.clone(), Type::Named(name.clone()));
        let kind = match json["fields"].as_array() {
            Some(fields) => {
                let (namespace, _) = split_name(&name);
                Kind::Record(fields.iter().map(|it| self.field(it, namespace)).collect())
            }
            None => Kind::Enum {
                symbols: texts(&json["symbols"]),
                default: text(&json["default"]),
            },
        };
        let (doc, aliases) = (text(&json["doc"]), texts(&json["aliases"]));
        self.named
            .insert(name.clone(), Named { doc, aliases, kind });
        Type::Named(name)
    }

    fn field(&mut self, json: &Value, namespace: &str) -> Field {
        Field {
            name: text(&json["name"]).unwrap_or_default(),
            ty: self.read(&json["type"], namespace),
            doc: text(&json["doc"]),
            aliases: texts(&json["aliases"]),
            default: json.get("default").cloned(),
            sensitive: json["sensitive"] == true,
            unit: text(&json["unit"]),
        }
    }
}

fn text(json: &Value) -> Option<String> {
    json.as_str().map(Into::into)
}

fn texts(json: &Value) -> Vec<String> {
    let items = json.as_array().into_iter().flatten();
    items.filter_map(text).collect()
}

fn primitive(word: &str) -> Option<Scalar> {
    Some(match word {
        "null" => Scalar::Null,
        "boolean" => Scalar::Boolean,
        "int" => Scalar::Int,
        "long" => Scalar::Long,
        "float" => Scalar::Float,
        "double" => Scalar::Double,
        "bytes" => Scalar::Bytes,
        "string" => Scalar::String,
        _ => return None,
    })
}

/// As the codec does, this ignores a logical type that is unknown or does not suit its base.
fn annotated(base: Scalar, json: &Value) -> Scalar {
    let logical = json["logicalType"].as_str().unwrap_or_default();
    let (kind, per_second) = match logical.rsplit_once('-') {
        Some((kind, "millis")) => (kind, 1_000),
        Some((kind, "micros")) => (kind, 1_000_000),
        Some((kind, "nanos")) => (kind, 1_000_000_000),
        _ => (logical, 0),
    };
    match (kind, per_second, base) {
        ("uuid", 0, Scalar::String | Scalar::Fixed(16)) => Scalar::Uuid,
        ("date", 0, Scalar::Int) => Scalar::Date,
        ("time", 1_000, Scalar::Int) | ("time", 1_000_000, Scalar::Long) => {
            Scalar::Time(per_second)
        }
        ("timestamp", 1.., Scalar::Long) => Scalar::Timestamp(per_second),
        ("local-timestamp", 1.., Scalar::Long) => Scalar::LocalTimestamp(per_second),
        ("decimal", 0, Scalar::Bytes | Scalar::Fixed(_)) => {
            let digits = json["precision"].as_u64().zip(json["scale"].as_u64());
            let digits = digits.filter(|&(precision, scale)| precision >= scale.max(1));
            digits.map_or(base, |(precision, scale)| Scalar::Decimal {
                precision,
                scale,
            })
        }
        _ => base,
    }
}
