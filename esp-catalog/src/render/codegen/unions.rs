//! Unions: an `Option`, an enum with a variant for each branch, or one inside the other.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use esp_avro::__private::{Field, Node, NodeId};

use super::Fault;
use super::lower::Lowering;
use super::module::{Body, Member, Ty, Variant};
use super::names::{Names, is_wire_name, last_two, usable_aliases, wire_name};
use crate::render::scalar::Scalar;
use crate::render::shape::{Shape, are_a_tuple, split_name};

type Record<'a> = (&'a str, &'a [Field]);

/// The records of a union whose variants take their fields. A lone one beside null is just optional,
/// and an enum with no fields at all would be an Avro enum.
fn variants_of<'a>(shape: &'a Shape, branches: &[NodeId]) -> Option<Vec<Record<'a>>> {
    let present = branches.iter().filter(|branch| !shape.is_null(**branch));
    let records: Vec<_> = present
        .map(|branch| shape.record(*branch))
        .collect::<Option<_>>()?;
    let has_fields = records.iter().any(|(_, fields)| !fields.is_empty());
    (has_fields && (records.len() > 1 || branches.len() == 1)).then_some(records)
}

/// The records that are in two enums, or in one and also alone. A schema has one Rust type under
/// each name, so there they take another name, and keep their own as an alias.
pub(super) fn records_with_several_uses<'a>(
    shape: &'a Shape,
    roots: &[NodeId],
) -> BTreeSet<&'a str> {
    let mut uses: BTreeMap<&str, BTreeSet<Option<Rc<[&str]>>>> = BTreeMap::new();
    let mut pending = roots.to_vec();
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
            _ => {
                pending.extend(shape.personal(ty));
                (shape.record(ty).into_iter().collect(), None)
            }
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
            (None, []) => return Ok(Ty::Scalar(Scalar::Null)),
            (None, [lone]) => self.ty(**lone)?,
            (None, _) => self.bare_union(ty, &present)?,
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
        self.check_distinct(records.iter().map(|(name, _)| *name))?;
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
            let ty = self.shape.named.get(name).copied().unwrap_or_default();
            let ident = idents.camel(split_name(name).1, last_two(name));
            let (mut wire, mut aliases) = (
                wire_name(name),
                usable_aliases(&self.shape.aliases(ty), &mut taken),
            );
            if self.shared_records.contains(name) || self.module.shared_records.contains(name) {
                aliases.push(std::mem::replace(&mut wire, format!("{own}.{ident}")));
            }
            if !is_wire_name(split_name(name).1) && !aliases.iter().any(|it| it == name) {
                aliases.push(name.into());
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

    /// An enum whose variants each hold one of the `branches`.
    fn bare_union(&mut self, ty: NodeId, branches: &[&NodeId]) -> Result<Ty, Fault> {
        let shape = self.shape;
        if self.is_json {
            return Err(self.fault(format!(
                "it is {}, and the catalog does not say how serde writes that",
                shape.describe(ty)
            )));
        }
        let described = || branches.iter().map(|it| shape.describe(**it));
        let key = ["|".into()].into_iter().chain(described()).collect();
        if let Some(known) = self.known(&key, ty) {
            return Ok(known);
        }
        self.check_distinct(branches.iter().filter_map(|it| shape.name(**it)))?;
        let mut kinds = BTreeSet::new();
        if branches
            .iter()
            .any(|it| !kinds.insert(written_as(shape, **it)))
        {
            let why = "two of those are one Avro type to Rust, so they could not be told apart";
            return Err(self.fault(format!("it is {}, and {why}", shape.describe(ty))));
        }
        let words = Vec::from_iter(branches.iter().map(|it| variant_words(shape, **it)));
        let field = self.path.last().copied().unwrap_or_default();
        let wanted = if words.len() <= 3 {
            words.join(" or ")
        } else {
            field.into()
        };
        let ident = self.module.names.camel(&wanted, &format!("{field}_choice"));
        let id = self.add(key, (ident, String::new()), |this| {
            let mut idents = Names::of_variants();
            let variants = branches.iter().zip(&words).map(|(&&branch, words)| {
                let ident = idents.camel(words, &shape.describe(branch));
                Ok(Variant {
                    name: ident.clone(),
                    ident,
                    members: vec![this.content(branch)?],
                    ..Variant::default()
                })
            });
            variants.collect::<Result<_, _>>().map(Body::BareUnion)
        })?;
        Ok(Ty::Item(id))
    }

    fn content(&mut self, node: NodeId) -> Result<Member, Fault> {
        Ok(Member {
            ident: "0".into(),
            ty: self.ty(node)?,
            field: Field {
                node,
                ..Field::default()
            },
            flags: Vec::new(),
            default: None,
            path: self.path.join("."),
            described: self.shape.describe(node),
        })
    }

    /// A type that cannot keep its full name is matched by its simple one, which must then be unique.
    fn check_distinct<'n>(
        &self,
        names: impl Iterator<Item = &'n str> + Clone,
    ) -> Result<(), Fault> {
        let mut changed = names
            .clone()
            .filter(|name| !name.contains('.') || wire_name(name) != *name);
        let has_twin = |name: &&str| {
            names
                .clone()
                .any(|it| it != *name && split_name(it).1 == split_name(name).1)
        };
        changed.find(has_twin).map_or(Ok(()), |name| {
            let why = "Rust cannot declare its namespace, and another branch has its simple name";
            Err(self.fault(format!("`{name}` could never be matched: {why}")))
        })
    }
}

fn variant_words(shape: &Shape, branch: NodeId) -> String {
    match (
        &shape[branch],
        shape[branch].identity(),
        shape.scalar(branch),
    ) {
        (_, Some(identity), _) => split_name(identity.name.full()).1.into(),
        (Node::Array(_), ..) => "list".into(),
        (Node::Map(_), ..) => "map".into(),
        (.., Some(Scalar::Decimal { .. })) => "decimal".into(),
        _ => shape.describe(branch),
    }
}

/// The branch that its Rust type takes up in a union.
fn written_as(shape: &Shape, branch: NodeId) -> String {
    match (shape.scalar(branch), shape[branch].decimal_scale()) {
        (_, Some(_)) | (Some(Scalar::BigDecimal(_)), _) => Scalar::Bytes.to_string(),
        (Some(Scalar::Uuid), _) => Scalar::String.to_string(),
        (Some(Scalar::Date), _) => Scalar::Int.to_string(),
        (Some(Scalar::Time(_) | Scalar::Timestamp(_) | Scalar::LocalTimestamp(_)), _) => {
            Scalar::Long.to_string()
        }
        _ => shape.describe(branch),
    }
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
