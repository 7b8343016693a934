//! From JSON text to the model.
//!
//! Recursion here follows the JSON's own nesting, which is bounded, and a reference only to a type
//! that is defined later.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::model::{Field, Fixed};
use super::name::Name;
use super::rules::{self, Rules};
use super::{Enum, Identity, Logical, Model, Node, NodeId, Primitive, Record, json};
use crate::error::{clip, in_field};
use crate::{Error, Limits};

type Object = Map<String, Value>;

/// Three times what one text can nest.
const MAX_DEPTH: usize = 384;

/// The types of `texts`, and the one at the top of each. The last is the model's root. An error
/// comes with the position of its text.
pub(super) fn parse(
    texts: &[&str],
    limits: &Limits,
    rules: Rules,
) -> Result<(Model, Vec<NodeId>), (usize, Error)> {
    let size = (texts.iter().map(|text| text.len())).fold(0, usize::saturating_add);
    let limit = limits.max_schema_bytes();
    if size > limit {
        let reason =
            format!("its text has {size} bytes, and the limit is {limit} (max_schema_bytes)");
        return Err((0, Error::schema(reason)));
    }
    let documents = texts.iter().enumerate();
    let documents =
        documents.map(|(at, text)| json::parse(text, rules).map_err(|error| (at, error)));
    let documents: Vec<_> = documents.collect::<Result<_, _>>()?;
    let mut parser = Parser {
        rules,
        model: Model::default(),
        defined: HashMap::new(),
        declared: HashMap::new(),
        copies: Vec::new(),
        document: 0,
        depth: 0,
        name_bytes_left: size.saturating_mul(16).saturating_add(1 << 16),
    };
    match parser.documents(&documents) {
        Ok(tops) => Ok((parser.model, tops)),
        Err(error) => Err((parser.document, error)),
    }
}

struct Parser<'j> {
    rules: Rules,
    model: Model,
    defined: HashMap<Name, Definition<'j>>,
    /// Under lax rules, where each name is first defined, whether or not that has been reached.
    declared: HashMap<Name, (usize, &'j Object)>,
    /// Under lax rules, each second definition: its document, the first one's node, and its own.
    copies: Vec<(usize, NodeId, NodeId)>,
    document: usize,
    depth: usize,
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
    fn documents(&mut self, documents: &'j [Value]) -> Result<Vec<NodeId>, Error> {
        if self.rules == Rules::Lax {
            for (at, document) in documents.iter().enumerate() {
                self.document = at;
                self.declare(document, "");
            }
        }
        let mut tops = Vec::new();
        for (at, document) in documents.iter().enumerate() {
            self.document = at;
            self.model.root = self.node(document, "")?;
            tops.push(self.model.root);
        }
        // Only now are all fields in place.
        let differs = |it: &&(_, _, _)| !rules::is_same_definition(&self.model, it.1, it.2);
        if let Some(&(document, first, _)) = self.copies.iter().find(differs) {
            self.document = document;
            let what = self.model[first].describe();
            return Err(Error::schema(format!(
                "{what} is defined twice, in different ways: give one version of it"
            )));
        }
        Ok(tops)
    }

    /// Notes the types that `json` defines. What is malformed is left for [`Self::node`] to place.
    fn declare(&mut self, json: &'j Value, namespace: &str) {
        match (json, json["type"].as_str()) {
            (Value::Array(branches), _) => {
                for branch in branches {
                    self.declare(branch, namespace);
                }
            }
            (Value::Object(source), Some("record" | "error" | "enum" | "fixed")) => {
                let Ok(Identity { name, .. }) = self.identity(source, namespace) else {
                    return;
                };
                self.declared
                    .entry(name.clone())
                    .or_insert((self.document, source));
                for field in json["fields"].as_array().into_iter().flatten() {
                    self.declare(&field["type"], name.namespace());
                }
            }
            (_, Some("array")) => self.declare(&json["items"], namespace),
            (_, Some("map")) => self.declare(&json["values"], namespace),
            _ => {}
        }
    }

    fn node(&mut self, json: &'j Value, namespace: &str) -> Result<NodeId, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::schema(format!(
                "types that are used before their definition nest over {MAX_DEPTH} deep"
            )));
        }
        self.depth += 1;
        let node = self.node_at_depth(json, namespace);
        self.depth -= 1;
        node
    }

    fn node_at_depth(&mut self, json: &'j Value, namespace: &str) -> Result<NodeId, Error> {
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
        for name in [&full, &Name::new(name, "")] {
            if let Some(definition) = self.defined.get(name) {
                return Ok(definition.node);
            }
            if let Some(&(document, source)) = self.declared.get(name) {
                let user = std::mem::replace(&mut self.document, document);
                let node = self.definition(string(source, "type")?, source, name.namespace())?;
                self.document = user;
                return Ok(node);
            }
        }
        let name = clip(full.full());
        Err(Error::schema(match self.rules {
            Rules::Strict => format!("`{name}` is not defined before its use"),
            Rules::Lax => format!("`{name}` is not defined: give the schema that defines it too"),
        }))
    }

    fn definition(
        &mut self,
        kind: &str,
        source: &'j Object,
        enclosing: &str,
    ) -> Result<NodeId, Error> {
        let identity = self.identity(source, enclosing)?;
        let name = identity.name.clone();
        let earlier = match (self.defined.get(&name), self.rules) {
            (None, _) => None,
            (Some(earlier), Rules::Lax) if std::ptr::eq(earlier.source, source) => {
                return Ok(earlier.node);
            }
            (Some(earlier), Rules::Lax) => Some(earlier.node),
            // Two references may each carry a copy of a type that both depend on.
            (Some(earlier), _) if earlier.document != self.document && earlier.source == source => {
                return Ok(earlier.node);
            }
            (Some(_), _) => {
                let name = clip(name.full());
                return Err(Error::schema(format!("`{name}` is defined twice")));
            }
        };
        let node = self.model.add(match kind {
            "enum" => enumeration(identity, source, self.rules)?,
            "fixed" => fixed(identity, source)?,
            _ => Node::Record(Record {
                identity,
                fields: Vec::new(),
                to_plaintext: None,
            }),
        });
        let definition = Definition {
            node,
            document: self.document,
            source,
        };
        match earlier {
            Some(first) => self.copies.push((self.document, first, node)),
            None => drop(self.defined.insert(name.clone(), definition)),
        }
        if matches!(self.model[node], Node::Record(_)) {
            let fields = self.fields(source, name.namespace())?;
            self.model.set_fields(node, fields);
        }
        Ok(earlier.unwrap_or(node))
    }

    fn identity(&mut self, source: &Object, enclosing: &str) -> Result<Identity, Error> {
        let namespace = match source.get("namespace") {
            None | Some(Value::Null) => enclosing,
            Some(_) => string(source, "namespace")?,
        };
        let name = self.name(string(source, "name")?, namespace)?;
        self.rules.check_type_name(&name)?;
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
                person: field.get("person").and_then(Value::as_str).map(Into::into),
                connect_name: field.get("type").and_then(connect_name).map(Into::into),
            });
        }
        self.rules
            .check_members("field", fields.iter().map(|field| field.name.as_str()))?;
        Ok(fields)
    }
}

fn enumeration(identity: Identity, source: &Object, rules: Rules) -> Result<Node, Error> {
    let symbols = strings(source, "symbols")?;
    rules.check_members("symbol", symbols.iter().map(String::as_str))?;
    let stated = source.get("default").filter(|it| !it.is_null());
    let default = stated.and_then(|default| symbols.iter().position(|symbol| default == symbol));
    if stated.is_some() && default.is_none() && rules == Rules::Strict {
        return Err(Error::schema("an enum's default is not one of its symbols"));
    }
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
