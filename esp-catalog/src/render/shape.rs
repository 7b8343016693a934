//! What the renderers ask of a schema's model.

use std::collections::{BTreeMap, HashSet};
use std::ops::Index;

use esp_avro::__private::{Field, Node, NodeId};
use esp_avro::Schema;

use super::scalar::Scalar;

pub(super) struct Shape {
    schema: Schema,
    pub(super) root: NodeId,
    /// The records and enums, by full name.
    pub(super) named: BTreeMap<String, NodeId>,
}

impl Shape {
    pub(super) fn of(schema: &Schema) -> Self {
        Self::at(schema, schema.model().root)
    }

    /// One of a schema's types, as if it were at the top.
    pub(super) fn at(schema: &Schema, root: NodeId) -> Self {
        let mut shape = Self {
            schema: schema.clone(),
            root,
            named: BTreeMap::new(),
        };
        let named = shape.reachable(shape.root).into_iter();
        shape.named = named.map(|(name, id)| (name.into(), id)).collect();
        shape
    }

    /// The type that is encrypted, if this is a `Personal`. That counts as a container, and not as a record.
    pub(super) fn personal(&self, ty: NodeId) -> Option<NodeId> {
        self.schema.model().personal(&self[ty])
    }

    /// The full name of a record or an enum.
    pub(super) fn name(&self, ty: NodeId) -> Option<&str> {
        let identity = self[ty]
            .identity()
            .filter(|_| self.scalar(ty).is_none() && self.personal(ty).is_none());
        identity.map(|it| it.name.full())
    }

    pub(super) fn doc(&self, ty: NodeId) -> Option<&str> {
        self[ty].identity()?.doc.as_deref()
    }

    pub(super) fn aliases(&self, ty: NodeId) -> Vec<String> {
        let aliases = self[ty].identity().into_iter().flat_map(|it| &it.aliases);
        aliases.map(|it| it.full().into()).collect()
    }

    pub(super) fn scalar(&self, ty: NodeId) -> Option<Scalar> {
        Scalar::of(&self[ty])
    }

    pub(super) fn is_null(&self, ty: NodeId) -> bool {
        self.scalar(ty) == Some(Scalar::Null)
    }

    /// The type that is null or this one.
    pub(super) fn optional(&self, ty: NodeId) -> Option<NodeId> {
        match &self[ty] {
            Node::Union(branches) => branches.iter().copied().find(|it| !self.is_null(*it)),
            _ => None,
        }
    }

    /// The name and the fields of a type, if it is a record.
    pub(super) fn record(&self, ty: NodeId) -> Option<(&str, &[Field])> {
        match &self[ty] {
            Node::Record(record) if self.personal(ty).is_none() => {
                Some((record.identity.name.full(), &record.fields))
            }
            _ => None,
        }
    }

    /// The fields of the record with this full name.
    pub(super) fn fields_of(&self, name: &str) -> &[Field] {
        let record = self.named.get(name).and_then(|ty| self.record(*ty));
        record.unwrap_or_default().1
    }

    /// Each record and enum that `from` is or holds, in order of first use.
    pub(super) fn reachable(&self, from: NodeId) -> Vec<(&str, NodeId)> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![from]);
        while let Some(ty) = pending.pop() {
            match (&self[ty], self.name(ty)) {
                (Node::Array(inner) | Node::Map(inner), _) => pending.push(*inner),
                (Node::Union(branches), _) => pending.extend(branches.iter().rev()),
                (_, Some(name)) if seen.insert(name) => {
                    found.push((name, ty));
                    let (_, fields) = self.record(ty).unwrap_or_default();
                    pending.extend(fields.iter().rev().map(|field| field.node));
                }
                _ => pending.extend(self.personal(ty)),
            }
        }
        found
    }

    /// A type in words.
    pub(super) fn describe(&self, ty: NodeId) -> String {
        let inside = |ty: &NodeId| match self[*ty] {
            Node::Union(_) => format!("({})", self.describe(*ty)),
            _ => self.describe(*ty),
        };
        match (&self[ty], self.scalar(ty)) {
            (Node::Array(item), _) => format!("list of {}", inside(item)),
            (Node::Map(value), _) => format!("map of {}", inside(value)),
            (Node::Union(branches), _) => Vec::from_iter(branches.iter().map(inside)).join(" or "),
            (_, Some(scalar)) => scalar.to_string(),
            (_, None) => match self.personal(ty) {
                Some(holds) => format!("encrypted {}", inside(&holds)),
                None => self.name(ty).unwrap_or_default().into(),
            },
        }
    }

    /// Whether `other` defines a record or an enum of this one's exactly as it is here.
    pub(super) fn is_defined_alike(&self, ty: NodeId, other: &Self) -> bool {
        let Some(&theirs) = self.name(ty).and_then(|name| other.named.get(name)) else {
            return false;
        };
        let is_same_field = |(a, b): (&Field, &Field)| {
            (
                &a.name,
                &a.doc,
                &a.aliases,
                &a.default,
                a.sensitive,
                &a.unit,
            ) == (
                &b.name,
                &b.doc,
                &b.aliases,
                &b.default,
                b.sensitive,
                &b.unit,
            ) && a.person == b.person
                && self.is_same_type(a.node, other, b.node)
        };
        let has_same_parts = match (&self[ty], &other[theirs]) {
            (Node::Record(a), Node::Record(b)) => {
                a.fields.len() == b.fields.len()
                    && a.fields.iter().zip(&b.fields).all(is_same_field)
            }
            (Node::Enum(a), Node::Enum(b)) => (&a.symbols, a.default) == (&b.symbols, b.default),
            _ => false,
        };
        has_same_parts
            && (self.doc(ty), self.aliases(ty)) == (other.doc(theirs), other.aliases(theirs))
    }

    /// Records and enums are compared by name.
    fn is_same_type(&self, ty: NodeId, other: &Self, theirs: NodeId) -> bool {
        let is_same = |(a, b): (&NodeId, &NodeId)| self.is_same_type(*a, other, *b);
        if let Some((a, b)) = self.personal(ty).zip(other.personal(theirs)) {
            return is_same((&a, &b));
        }
        match (&self[ty], &other[theirs]) {
            (Node::Array(a), Node::Array(b)) | (Node::Map(a), Node::Map(b)) => is_same((a, b)),
            (Node::Union(a), Node::Union(b)) => a.len() == b.len() && a.iter().zip(b).all(is_same),
            (Node::Array(_) | Node::Map(_) | Node::Union(_), _) => false,
            _ => (self.name(ty), self.scalar(ty)) == (other.name(theirs), other.scalar(theirs)),
        }
    }
}

impl Index<NodeId> for Shape {
    type Output = Node;

    fn index(&self, ty: NodeId) -> &Node {
        &self.schema.model()[ty]
    }
}

/// Whether these have the names that the derive gives to a tuple's fields.
pub(super) fn are_a_tuple(fields: &[Field]) -> bool {
    let mut numbered = fields.iter().zip(0..);
    fields.len() > 1 && numbered.all(|(field, at)| field.name == format!("field_{at}"))
}

/// The namespace and the simple name.
pub(super) fn split_name(full: &str) -> (&str, &str) {
    full.rsplit_once('.').unwrap_or(("", full))
}
