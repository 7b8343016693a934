//! From JSON text to the model.
//!
//! Recursion here follows the JSON's own nesting, which is bounded, and never a reference.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::model::{Field, Fixed};
use super::name::Name;
use super::{Enum, Identity, Logical, Model, Node, NodeId, Primitive, Record, json, rules};
use crate::error::{clip, in_field};
use crate::{Error, Limits};

type Object = Map<String, Value>;

pub(super) fn parse(text: &str, references: &[&str], limits: &Limits) -> Result<Model, Error> {
    let texts = || references.iter().copied().chain([text]);
    let size = texts().map(str::len).fold(0, usize::saturating_add);
    let limit = limits.max_schema_bytes();
    if size > limit {
        return Err(Error::schema(format!(
            "its text has {size} bytes, and the limit is {limit} (max_schema_bytes)"
        )));
    }
    let documents: Vec<_> = texts().map(json::parse).collect::<Result<_, _>>()?;
    let mut parser = Parser {
        model: Model::default(),
        defined: HashMap::new(),
        document: 0,
        name_bytes_left: size.saturating_mul(16).saturating_add(1 << 16),
    };
    for document in &documents {
        parser.model.root = parser.node(document, "")?;
        parser.document += 1;
    }
    Ok(parser.model)
}

struct Parser<'j> {
    model: Model,
    defined: HashMap<Name, Definition<'j>>,
    document: usize,
    /// A namespace is written once and inherited by every name below it, so a long one could
    /// expand quadratically.
    name_bytes_left: usize,
}

struct Definition<'j> {
    node: NodeId,
    document: usize,
    source: &'j Object,
}

impl<'j> Parser<'j> {
    fn node(&mut self, json: &'j Value, namespace: &str) -> Result<NodeId, Error> {
        let node = match json {
            Value::String(name) => match Primitive::named(name) {
                Some(primitive) => Node::Primitive(primitive, None),
                None => return self.reference(name, namespace),
            },
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.node(branch, namespace));
                let branches = branches.collect::<Result<Vec<_>, _>>()?;
                rules::check_union(&self.model, &branches)?;
                Node::Union(branches)
            }
            Value::Object(object) => match string(object, "type")? {
                "array" => Node::Array(self.node(required(object, "items")?, namespace)?),
                "map" => Node::Map(self.node(required(object, "values")?, namespace)?),
                kind @ ("record" | "error" | "enum" | "fixed") => {
                    return self.definition(kind, object, namespace);
                }
                name => match Primitive::named(name) {
                    Some(primitive) => Node::Primitive(primitive, Logical::declared_in(object)),
                    None => return self.reference(name, namespace),
                },
            },
            _ => return Err(Error::schema("a type must be a string, object or array")),
        };
        Ok(self.model.add(node))
    }

    fn name(&mut self, name: &str, namespace: &str) -> Result<Name, Error> {
        let name = Name::new(name, namespace);
        self.name_bytes_left = (self.name_bytes_left.checked_sub(name.full().len()))
            .ok_or_else(|| Error::schema("its full names are out of proportion to its text"))?;
        Ok(name)
    }

    fn reference(&mut self, name: &str, namespace: &str) -> Result<NodeId, Error> {
        let full = self.name(name, namespace)?;
        // As in Java, a simple name may also mean a type that has no namespace.
        let found = (self.defined.get(&full)).or_else(|| self.defined.get(&Name::new(name, "")));
        found.map(|definition| definition.node).ok_or_else(|| {
            let name = clip(full.full());
            Error::schema(format!("`{name}` is not defined before its use"))
        })
    }

    fn definition(
        &mut self,
        kind: &str,
        source: &'j Object,
        enclosing: &str,
    ) -> Result<NodeId, Error> {
        let identity = self.identity(source, enclosing)?;
        let name = identity.name.clone();
        if let Some(earlier) = self.defined.get(&name) {
            // Two references may each carry a copy of a type that both depend on.
            if earlier.document != self.document && earlier.source == source {
                return Ok(earlier.node);
            }
            let name = clip(name.full());
            return Err(Error::schema(format!("`{name}` is defined twice")));
        }
        let node = self.model.add(match kind {
            "enum" => enumeration(identity, source)?,
            "fixed" => fixed(identity, source)?,
            _ => Node::Record(Record {
                identity,
                fields: Vec::new(),
            }),
        });
        let definition = Definition {
            node,
            document: self.document,
            source,
        };
        self.defined.insert(name.clone(), definition);
        if matches!(self.model[node], Node::Record(_)) {
            let fields = self.fields(source, name.namespace())?;
            self.model.set_fields(node, fields);
        }
        Ok(node)
    }

    fn identity(&mut self, source: &Object, enclosing: &str) -> Result<Identity, Error> {
        let namespace = match source.get("namespace") {
            None | Some(Value::Null) => enclosing,
            Some(_) => string(source, "namespace")?,
        };
        let name = self.name(string(source, "name")?, namespace)?;
        rules::check_type_name(&name)?;
        let namespace = name.namespace();
        let aliases = aliases(source)?;
        let aliases = aliases.iter().map(|alias| self.name(alias, namespace));
        Ok(Identity {
            aliases: aliases.collect::<Result<_, _>>()?,
            name,
            doc: doc(source),
        })
    }

    fn fields(&mut self, record: &'j Object, namespace: &str) -> Result<Vec<Field>, Error> {
        let mut fields = Vec::new();
        for field in array(record, "fields")? {
            let field = field.as_object();
            let field = field.ok_or_else(|| Error::schema("a field must be an object"))?;
            let name = string(field, "name")?;
            let node = required(field, "type").and_then(|json| self.node(json, namespace));
            fields.push(Field {
                name: name.to_owned(),
                aliases: in_field(aliases(field), name)?,
                doc: doc(field),
                node: in_field(node, name)?,
                default: field.get("default").cloned(),
                default_datum: None,
                // A mark that is misspelt, such as `"true"`, must not expose the field.
                sensitive: !matches!(
                    field.get("sensitive"),
                    None | Some(Value::Null | Value::Bool(false))
                ),
                unit: field.get("unit").and_then(Value::as_str).map(Into::into),
                connect_name: field.get("type").and_then(connect_name).map(Into::into),
            });
        }
        rules::check_members("field", fields.iter().map(|field| field.name.as_str()))?;
        Ok(fields)
    }
}

fn enumeration(identity: Identity, source: &Object) -> Result<Node, Error> {
    let symbols = strings(source, "symbols")?;
    rules::check_members("symbol", symbols.iter().map(String::as_str))?;
    let default = match source.get("default") {
        None | Some(Value::Null) => None,
        Some(default) => Some(
            (symbols.iter().position(|symbol| default == symbol))
                .ok_or_else(|| Error::schema("an enum's default is not one of its symbols"))?,
        ),
    };
    Ok(Node::Enum(Enum {
        identity,
        symbols,
        default,
    }))
}

fn fixed(identity: Identity, source: &Object) -> Result<Node, Error> {
    let size = required(source, "size")?.as_u64();
    let size = (size.and_then(|size| usize::try_from(size).ok()))
        .ok_or_else(|| Error::schema("`size` must be a whole number"))?;
    Ok(Node::Fixed(Fixed {
        identity,
        size,
        logical: Logical::declared_in(source),
    }))
}

fn connect_name(json: &Value) -> Option<&str> {
    match json {
        Value::Array(branches) => branches.iter().find_map(connect_name),
        _ => (json.get("connect.name").and_then(Value::as_str))
            .or_else(|| connect_name(json.get("items")?)),
    }
}

fn doc(object: &Object) -> Option<String> {
    object.get("doc")?.as_str().map(str::to_owned)
}

fn aliases(object: &Object) -> Result<Vec<String>, Error> {
    match object.get("aliases") {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(_) => strings(object, "aliases"),
    }
}

fn required<'j>(object: &'j Object, key: &str) -> Result<&'j Value, Error> {
    (object.get(key)).ok_or_else(|| Error::schema(format!("`{key}` is missing")))
}

fn string<'j>(object: &'j Object, key: &str) -> Result<&'j str, Error> {
    (required(object, key)?.as_str())
        .ok_or_else(|| Error::schema(format!("`{key}` must be a string")))
}

fn array<'j>(object: &'j Object, key: &str) -> Result<&'j Vec<Value>, Error> {
    (required(object, key)?.as_array())
        .ok_or_else(|| Error::schema(format!("`{key}` must be an array")))
}

fn strings(object: &Object, key: &str) -> Result<Vec<String>, Error> {
    let items = array(object, key)?.iter();
    (items.map(|item| item.as_str().map(str::to_owned)))
        .collect::<Option<_>>()
        .ok_or_else(|| Error::schema(format!("`{key}` must hold only strings")))
}
