//! What two schemas say about the same thing, beyond its type.

use std::collections::HashSet;

use serde_json::Value;

use super::matching;
use super::meetings::{below, meetings};
use crate::Schema;
use crate::schema::{Field, Model, Node};

/// A named type or a field, as each of two schemas has it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Counterparts<'s> {
    /// The nearest place where it is used, such as `lines[*].price`. Empty for the top-level type.
    pub path: String,
    /// In the earlier schema.
    pub earlier: Part<'s>,
    /// In the later one.
    pub later: Part<'s>,
}

/// What a schema says about a named type or a field.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Part<'s> {
    /// The full name of the type, or of the field's record.
    pub type_name: &'s str,
    /// The field's name, unless it is a type.
    pub field: Option<&'s str>,
    /// Its meaning.
    pub doc: Option<&'s str>,
    /// What its number counts.
    pub unit: Option<&'s str>,
    /// A field's default, or an enum's default symbol.
    pub default: Option<Value>,
    /// Whether it is marked sensitive.
    pub sensitive: bool,
    /// For an encrypted field, the one that names its person.
    pub person: Option<&'s str>,
}

impl Schema {
    /// The named types and the fields that this schema shares with an `earlier` one, outermost
    /// first. They are paired as resolution pairs them, by the names and aliases of either schema.
    #[must_use]
    #[doc(hidden)]
    pub fn counterparts<'s>(&'s self, earlier: &'s Self) -> Vec<Counterparts<'s>> {
        let (earlier, later) = (earlier.model(), self.model());
        let reversed = paired(later, earlier).into_iter().map(|pair| Counterparts {
            path: pair.path,
            earlier: pair.later,
            later: pair.earlier,
        });
        let mut seen = HashSet::new();
        (paired(earlier, later).into_iter().chain(reversed))
            .filter(|pair| seen.insert((pair.earlier.id(), pair.later.id())))
            .collect()
    }
}

impl<'s> Part<'s> {
    /// What tells it from every other part of its schema.
    #[must_use]
    pub fn id(&self) -> (&'s str, Option<&'s str>) {
        (self.type_name, self.field)
    }

    fn of_type(node: &'s Node) -> Option<Self> {
        let identity = node.identity()?;
        let default = match node {
            Node::Enum(it) => it.default.map(|index| it.symbols[index].as_str().into()),
            _ => None,
        };
        Some(Self {
            type_name: identity.name.full(),
            field: None,
            doc: identity.doc.as_deref(),
            unit: None,
            default,
            sensitive: false,
            person: None,
        })
    }

    fn of_field(&self, field: &'s Field) -> Self {
        Self {
            type_name: self.type_name,
            field: Some(&field.name),
            doc: field.doc.as_deref(),
            unit: field.unit.as_deref(),
            default: field.default.clone(),
            sensitive: field.sensitive,
            person: field.person.as_deref(),
        }
    }
}

/// The pairs that `later` makes when it reads `earlier`.
fn paired<'s>(earlier: &'s Model, later: &'s Model) -> Vec<Counterparts<'s>> {
    let mut pairs = Vec::new();
    for meeting in meetings(earlier, later) {
        let types = Part::of_type(meeting.written).zip(Part::of_type(meeting.wanted));
        let Some((earlier, later)) = types.filter(|_| meeting.is_taken) else {
            continue;
        };
        pairs.push(Counterparts {
            path: meeting.path.clone(),
            earlier: earlier.clone(),
            later: later.clone(),
        });
        if let (Node::Record(written), Node::Record(wanted)) = (meeting.written, meeting.wanted) {
            let fields = matching::paired_fields(written, wanted);
            pairs.extend(fields.map(|(from, to)| Counterparts {
                path: below(&meeting.path, &to.name),
                earlier: earlier.of_field(from),
                later: later.of_field(to),
            }));
        }
    }
    pairs
}
