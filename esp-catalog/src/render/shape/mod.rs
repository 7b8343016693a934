//! A schema's types by name, so that the renderers can compare those of two schemas.

mod index;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

pub(super) struct Shape {
    pub(super) root: Type,
    /// The records and enums, by full name.
    pub(super) named: BTreeMap<String, Named>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Type {
    Scalar(Scalar),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    /// A record or an enum.
    Named(String),
}

/// A primitive or a fixed, under its logical type if it has a valid one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scalar {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(u64),
    Uuid,
    Date,
    Time(PerSecond),
    Timestamp(PerSecond),
    LocalTimestamp(PerSecond),
    Decimal { precision: u64, scale: u64 },
}

/// The unit of a time.
pub(super) type PerSecond = i64;

#[derive(Clone, PartialEq)]
pub(super) struct Named {
    pub(super) doc: Option<String>,
    pub(super) aliases: Vec<String>,
    pub(super) kind: Kind,
}

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    Record(Vec<Field>),
    Enum {
        symbols: Vec<String>,
        default: Option<String>,
    },
}

#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) ty: Type,
    pub(super) doc: Option<String>,
    pub(super) aliases: Vec<String>,
    pub(super) default: Option<Value>,
    pub(super) sensitive: bool,
    pub(super) unit: Option<String>,
}

impl Shape {
    /// The name and the fields of a type, if it is a record.
    pub(super) fn record<'a>(&'a self, ty: &'a Type) -> Option<(&'a str, &'a [Field])> {
        let Type::Named(name) = ty else { return None };
        match &self.named.get(name)?.kind {
            Kind::Record(fields) => Some((name, fields)),
            Kind::Enum { .. } => None,
        }
    }

    /// Each record and enum that `from` is or holds, in order of first use.
    pub(super) fn reachable<'a>(&'a self, from: &'a Type) -> Vec<(&'a str, &'a Named)> {
        let (mut found, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![from]);
        while let Some(ty) = pending.pop() {
            match ty {
                Type::Array(inner) | Type::Map(inner) => pending.push(inner),
                Type::Union(branches) => pending.extend(branches.iter().rev()),
                Type::Named(name) if seen.insert(name) => {
                    found.extend(self.named.get(name).map(|named| (name.as_str(), named)));
                    let (_, fields) = self.record(ty).unwrap_or_default();
                    pending.extend(fields.iter().rev().map(|field| &field.ty));
                }
                Type::Named(_) | Type::Scalar(_) => {}
            }
        }
        found
    }
}

impl Type {
    pub(super) const NULL: Self = Self::Scalar(Scalar::Null);
}

impl Field {
    /// Whether these have the names that the derive gives to a tuple's fields.
    pub(super) fn are_a_tuple(fields: &[Self]) -> bool {
        let mut numbered = fields.iter().zip(0..);
        fields.len() > 1 && numbered.all(|(field, at)| field.name == format!("field_{at}"))
    }
}

/// The namespace and the simple name.
pub(super) fn split_name(full: &str) -> (&str, &str) {
    full.rsplit_once('.').unwrap_or(("", full))
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inside = |ty: &Self| match ty {
            Self::Union(_) => format!("({ty})"),
            _ => ty.to_string(),
        };
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Array(item) => write!(f, "list of {}", inside(item)),
            Self::Map(value) => write!(f, "map of {}", inside(value)),
            Self::Union(branches) => {
                let branches: Vec<_> = branches.iter().map(ToString::to_string).collect();
                f.write_str(&branches.join(" or "))
            }
            Self::Named(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Time(_) => "time of day",
            Self::Timestamp(_) => "timestamp",
            Self::LocalTimestamp(_) => "local timestamp",
            Self::Fixed(size) => return write!(f, "{size} bytes"),
            Self::Decimal { precision, scale } => {
                return write!(f, "decimal({precision}, {scale})");
            }
        })
    }
}
