//! From the model to JSON text, in four forms that differ only in what they leave out.

use std::collections::HashSet;

use serde_json::Value;

use super::model::Field;
use super::{Identity, Logical, Model, Node, NodeId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// The specification's Parsing Canonical Form.
    Canonical,
    /// The canonical form, with logical types.
    Fingerprinted,
    /// All that the model holds but docs.
    Undocumented,
    /// All that the model holds.
    Full,
}

impl Form {
    fn has_attributes(self) -> bool {
        matches!(self, Self::Undocumented | Self::Full)
    }
}

enum Piece {
    Text(String),
    Type(NodeId),
}

/// Uses a stack of its own, since references can chain named types to any depth.
pub(super) fn render(model: &Model, form: Form) -> String {
    let mut text = String::new();
    let mut defined = HashSet::new();
    let mut pending = vec![Piece::Type(model.root)];
    while let Some(piece) = pending.pop() {
        match piece {
            Piece::Text(piece) => text += &piece,
            Piece::Type(id) => match model[id].identity() {
                Some(identity) if !defined.insert(id) => text += &quoted(identity.name.full()),
                _ => {
                    let mut pieces = Pieces {
                        form,
                        nested: id != model.root,
                        pieces: Vec::new(),
                    };
                    pieces.node(&model[id]);
                    pending.extend(pieces.pieces.into_iter().rev());
                }
            },
        }
    }
    text
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// The text of one type, with gaps for the types inside it.
struct Pieces {
    form: Form,
    nested: bool,
    pieces: Vec<Piece>,
}

impl Pieces {
    fn text(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.pieces.push(Piece::Text(text.to_owned())),
        }
    }

    fn key(&mut self, key: &str) {
        self.text(&format!(",\"{key}\":"));
    }

    fn attribute(&mut self, key: &str, value: impl Into<Value>) {
        let mut value = value.into();
        // Another crate can switch serde_json to keeping insertion order.
        value.sort_all_objects();
        self.key(key);
        self.text(&value.to_string());
    }

    fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        self.text("[");
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.text(",");
            }
            write(self, item);
        }
        self.text("]");
    }

    fn node(&mut self, node: &Node) {
        let keyword = node.keyword();
        match node {
            Node::Union(branches) => {
                return self.list(branches, |this, id| this.pieces.push(Piece::Type(*id)));
            }
            Node::Primitive(_, logical) if logical.is_none() || self.form == Form::Canonical => {
                return self.text(&quoted(keyword));
            }
            Node::Primitive(_, logical) => {
                self.open("type", keyword);
                self.logical(logical.as_ref());
            }
            Node::Array(inner) | Node::Map(inner) => {
                self.open("type", keyword);
                self.key(if keyword == "map" { "values" } else { "items" });
                self.pieces.push(Piece::Type(*inner));
            }
            Node::Fixed(fixed) => {
                self.open_named(&fixed.identity, keyword);
                self.attribute("size", fixed.size);
                self.logical(fixed.logical.as_ref());
            }
            Node::Enum(enumeration) => {
                self.open_named(&enumeration.identity, keyword);
                self.attribute("symbols", enumeration.symbols.as_slice());
                if let Some(default) = enumeration.default.filter(|_| self.form.has_attributes()) {
                    self.attribute("default", enumeration.symbols[default].as_str());
                }
            }
            Node::Record(record) => {
                self.open_named(&record.identity, keyword);
                self.key("fields");
                self.list(&record.fields, Self::field);
            }
        }
        self.text("}");
    }

    fn open(&mut self, key: &str, value: &str) {
        self.text(&format!("{{\"{key}\":{}", quoted(value)));
    }

    fn open_named(&mut self, identity: &Identity, keyword: &str) {
        if !self.form.has_attributes() {
            self.open("name", identity.name.full());
            return self.attribute("type", keyword);
        }
        let namespace = identity.name.namespace();
        self.open("type", keyword);
        self.attribute("name", identity.name.simple());
        if self.nested || !namespace.is_empty() {
            self.attribute("namespace", namespace);
        }
        let aliases = identity.aliases.iter().map(|alias| {
            // A leading dot stops an alias with no namespace from taking the type's. Parsing takes one
            // off, and an alias may be any text, so one that has a dot there needs a second.
            let dot = (alias.namespace().is_empty() && !namespace.is_empty())
                || alias.full().starts_with('.');
            format!("{}{}", if dot { "." } else { "" }, alias.full())
        });
        self.notes(identity.doc.as_deref(), &aliases.collect::<Vec<_>>());
    }

    fn notes(&mut self, doc: Option<&str>, aliases: &[String]) {
        if let Some(doc) = doc.filter(|_| self.form == Form::Full) {
            self.attribute("doc", doc);
        }
        if !aliases.is_empty() {
            self.attribute("aliases", aliases);
        }
    }

    fn field(&mut self, field: &Field) {
        self.open("name", &field.name);
        self.key("type");
        self.pieces.push(Piece::Type(field.node));
        if self.form.has_attributes() {
            self.notes(field.doc.as_deref(), &field.aliases);
            if let Some(default) = &field.default {
                self.attribute("default", default.clone());
            }
            if field.sensitive {
                self.attribute("sensitive", true);
            }
            if let Some(unit) = &field.unit {
                self.attribute("unit", unit.as_str());
            }
            if let Some(person) = &field.person {
                self.attribute("person", person.as_str());
            }
        }
        self.text("}");
    }

    fn logical(&mut self, logical: Option<&Logical>) {
        let Some(logical) = logical.filter(|_| self.form != Form::Canonical) else {
            return;
        };
        self.attribute("logicalType", logical.name());
        if let Logical::Decimal { precision, scale } = *logical {
            self.attribute("precision", precision);
            self.attribute("scale", scale);
        }
    }
}
