//! What makes a schema valid, whether it was parsed or derived.

use std::collections::HashSet;

use super::name::Name;
use super::{Model, Node, NodeId, Primitive};
use crate::Error;
use crate::error::clip;

/// Letters of any script are accepted, as Java accepts them.
fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

pub(super) fn check_type_name(name: &Name) -> Result<(), Error> {
    // Java did not check namespaces before 1.12, so registries hold ones such as `db-1.public`.
    let in_namespace = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    if is_identifier(name.simple())
        && name.namespace().chars().all(in_namespace)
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
    kind: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), Error> {
    let mut seen = HashSet::new();
    for name in names {
        let fault = if !is_identifier(name) {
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
