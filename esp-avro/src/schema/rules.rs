//! What makes a schema valid, whether it was parsed or derived.

use std::collections::HashSet;

use super::name::Name;
use super::{Field, Logical, Model, Node, NodeId, Primitive};
use crate::Error;
use crate::error::clip;

/// Letters of any script are accepted, as Java accepts them.
fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// How closely a text must keep to the specification.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rules {
    Strict,
    /// As some other implementation would take it, if what a datum means is still certain: with
    /// comments, any names, types in any order, and copies of a type.
    Lax,
}

impl Rules {
    fn is_name(self, text: &str) -> bool {
        is_identifier(text) || (self == Self::Lax && !text.is_empty())
    }

    pub(super) fn check_type_name(self, name: &Name) -> Result<(), Error> {
        // Java did not check namespaces before 1.12, so registries hold ones such as `db-1.public`.
        let in_namespace = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
        if self.is_name(name.simple())
            && (self == Self::Lax || name.namespace().chars().all(in_namespace))
            && !name.full().starts_with('.')
            && Primitive::named(name.full()).is_none()
        {
            return Ok(());
        }
        let name = clip(name.full());
        Err(Error::schema(format!("`{name}` cannot name a type")))
    }

    /// Checks the fields of a record or the symbols of an enum.
    pub(super) fn check_members<'a>(
        self,
        kind: &str,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for name in names {
            let fault = if !self.is_name(name) {
                "is not a valid name"
            } else if !seen.insert(name) {
                "appears twice"
            } else {
                continue;
            };
            return Err(Error::schema(format!("{kind} `{}` {fault}", clip(name))));
        }
        Ok(())
    }
}

pub(super) fn check_union(model: &Model, branches: &[NodeId]) -> Result<(), Error> {
    let mut seen = HashSet::new();
    for node in branches.iter().map(|branch| &model[*branch]) {
        if matches!(node, Node::Union(_)) {
            return Err(Error::schema("a union holds another union"));
        }
        let name = node.identity().map(|identity| identity.name.full());
        if !seen.insert(name.ok_or(node.keyword())) {
            let name = clip(name.unwrap_or(node.keyword()));
            return Err(Error::schema(format!("a union holds `{name}` twice")));
        }
    }
    Ok(())
}

/// A person's id is stored in the clear, and must have one text in every language.
pub(super) fn check_persons(model: &Model, fields: &[Field]) -> Result<(), Error> {
    let is_id = |branch: &NodeId| match (&model[*branch], model[*branch].logical()) {
        (Node::Primitive(primitive, _), None | Some(Logical::Uuid)) => {
            matches!(
                primitive,
                Primitive::Null | Primitive::Int | Primitive::Long | Primitive::String
            )
        }
        _ => false,
    };
    for person in fields.iter().filter_map(|it| it.person.as_ref()) {
        let named = fields.iter().find(|it| it.name == *person && !it.sensitive);
        if !named.is_some_and(|it| model.branches(&it.node).iter().all(is_id)) {
            return Err(Error::schema(format!(
                "`{}` cannot name a person: it must be a string, a UUID or an integer, and not sensitive",
                clip(person)
            )));
        }
    }
    Ok(())
}

/// Whether two definitions of one name give every datum the same meaning.
pub(super) fn is_same_definition(model: &Model, first: NodeId, copy: NodeId) -> bool {
    let is_same_field = |(a, b): (&Field, &Field)| {
        (&a.name, &a.default, a.sensitive, &a.unit) == (&b.name, &b.default, b.sensitive, &b.unit)
            && a.person == b.person
            && is_same_type(model, a.node, b.node)
    };
    match (&model[first], &model[copy]) {
        (Node::Record(a), Node::Record(b)) => {
            a.fields.len() == b.fields.len() && a.fields.iter().zip(&b.fields).all(is_same_field)
        }
        (Node::Enum(a), Node::Enum(b)) => (&a.symbols, a.default) == (&b.symbols, b.default),
        (Node::Fixed(a), Node::Fixed(b)) => (a.size, &a.logical) == (b.size, &b.logical),
        _ => false,
    }
}

/// Every use of a name leads to its first definition, so named types are compared by position.
fn is_same_type(model: &Model, one: NodeId, other: NodeId) -> bool {
    match (&model[one], &model[other]) {
        (Node::Primitive(a, meaning), Node::Primitive(b, also)) => a == b && meaning == also,
        (Node::Array(a), Node::Array(b)) | (Node::Map(a), Node::Map(b)) => {
            is_same_type(model, *a, *b)
        }
        (Node::Union(a), Node::Union(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same_type(model, *a, *b))
        }
        _ => one == other,
    }
}
