//! Unions: an `Option`, an enum with a variant for each record, or one inside the other.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use esp_avro::__private::{Field, Node, NodeId};

use super::Fault;
use super::lower::Lowering;
use super::module::{Body, Ty, Variant};
use super::names::{Names, last_two, usable_aliases, wire_name};
use crate::render::shape::{Shape, are_a_tuple, split_name};

type Record<'a> = (&'a str, &'a [Field]);

/// The records of a union that becomes an enum. A lone one beside null is just optional.
fn variants_of<'a>(shape: &'a Shape, branches: &[NodeId]) -> Option<Vec<Record<'a>>> {
    let present = branches.iter().filter(|branch| !shape.is_null(**branch));
    let records: Vec<_> = present
        .map(|branch| shape.record(*branch))
        .collect::<Option<_>>()?;
    (records.len() > 1 || (records.len() == 1 && branches.len() == 1)).then_some(records)
}

/// The records that are in two enums, or in one and also alone. A schema has one Rust type under
/// each name, so there they take another name, and keep their own as an alias.
pub(super) fn records_with_several_uses(shape: &Shape) -> BTreeSet<&str> {
    let mut uses: BTreeMap<&str, BTreeSet<Option<Rc<[&str]>>>> = BTreeMap::new();
    let mut pending = vec![shape.root];
    while let Some(ty) = pending.pop() {
        let (records, union) = match &shape[ty] {
            Node::Array(inner) | Node::Map(inner) => {
                pending.push(*inner);
                continue;
            }
            Node::Union(branches) => match variants_of(shape, branches) {
                Some(records) => {
                    let names = records.iter().map(|(name, _)| *name).collect();
                    (records, Some(names))
                }
                None => {
                    pending.extend(branches);
                    continue;
                }
            },
            _ => (shape.record(ty).into_iter().collect(), None),
        };
        for (name, fields) in records {
            let seen = uses.entry(name).or_default();
            if seen.is_empty() {
                pending.extend(fields.iter().map(|field| field.node));
            }
            // Two tell as much as any more.
            if seen.len() < 2 {
                seen.insert(union.clone());
            }
        }
    }
    uses.retain(|_, seen| seen.len() > 1);
    uses.into_keys().collect()
}

impl<'a> Lowering<'a> {
    pub(super) fn union(&mut self, ty: NodeId, branches: &[NodeId]) -> Result<Ty, Fault> {
        let present: Vec<_> = branches
            .iter()
            .filter(|it| !self.shape.is_null(**it))
            .collect();
        let inner = match (variants_of(self.shape, branches), present.as_slice()) {
            (Some(records), _) => self.enumeration(ty, &records)?,
            (None, [lone]) => self.ty(**lone)?,
            (None, _) => {
                let rule = "only a union of records, or of null and one type, has a Rust type";
                return Err(self.fault(format!("it is {}, and {rule}", self.shape.describe(ty))));
            }
        };
        Ok(if present.len() < branches.len() {
            Ty::Option(Box::new(inner))
        } else {
            inner
        })
    }

    fn enumeration(&mut self, ty: NodeId, records: &[Record<'a>]) -> Result<Ty, Fault> {
        let names = records.iter().map(|(name, _)| *name);
        let key = [""].into_iter().chain(names).map(Into::into).collect();
        if let Some(known) = self.known(&key, ty) {
            return Ok(known);
        }
        if records.iter().all(|(_, fields)| fields.is_empty()) {
            return Err(
                self.fault("none of its records has a field, so a Rust enum would be an Avro enum")
            );
        }
        if let Some(name) = indistinct(records) {
            let why = "Rust cannot declare its namespace, and another branch has its simple name";
            return Err(self.fault(format!("`{name}` could never be matched: {why}")));
        }
        let (ident, name) = match derived_enum(records) {
            Some(name) => (
                self.module.names.camel(split_name(name).1, last_two(name)),
                wire_name(name),
            ),
            None => {
                let field = self.path.last().copied().unwrap_or_default();
                let ident = self.module.names.camel(field, &format!("{field}_choice"));
                (ident.clone(), format!("generated.{ident}"))
            }
        };
        let own = format!("generated.{ident}");
        let id = self.add(key, (ident, name), |this| this.variants(records, &own))?;
        Ok(Ty::Item(id))
    }

    /// `own` is a namespace that nothing else has.
    fn variants(&mut self, records: &[Record<'a>], own: &str) -> Result<Body, Fault> {
        let (mut idents, mut variants) = (Names::of_variants(), Vec::new());
        let mut taken: BTreeSet<_> = records.iter().map(|(name, _)| wire_name(name)).collect();
        for &(name, fields) in records {
            self.check_name(split_name(name).1)?;
            let ty = self.shape.named.get(name).copied().unwrap_or_default();
            let ident = idents.camel(split_name(name).1, last_two(name));
            let (mut wire, mut aliases) = (
                wire_name(name),
                usable_aliases(&self.shape.aliases(ty), &mut taken),
            );
            if self.shared_records.contains(name) {
                aliases.push(std::mem::replace(&mut wire, format!("{own}.{ident}")));
            }
            let is_tuple = are_a_tuple(fields) || matches!(fields, [lone] if lone.name == "value");
            variants.push(Variant {
                ident,
                name: wire,
                aliases,
                doc: self.shape.doc(ty).map(Into::into),
                is_default: false,
                members: self.members(fields, is_tuple)?,
            });
        }
        Ok(Body::Union(variants))
    }
}

/// A record that cannot keep its full name is matched by its simple one, which must then be unique.
fn indistinct<'a>(records: &[Record<'a>]) -> Option<&'a str> {
    let names = || records.iter().map(|(name, _)| *name);
    let mut changed = names().filter(|name| !name.contains('.') || wire_name(name) != *name);
    changed.find(|name| names().any(|it| it != *name && split_name(it).1 == split_name(name).1))
}

/// The derive makes an enum's name the namespace of its variants.
fn derived_enum<'a>(records: &[Record<'a>]) -> Option<&'a str> {
    let mut namespaces = records.iter().map(|(name, _)| split_name(name).0);
    let first = namespaces.next()?;
    let is_type = split_name(first)
        .1
        .starts_with(|c: char| c.is_ascii_uppercase());
    (is_type && namespaces.all(|it| it == first)).then_some(first)
}
