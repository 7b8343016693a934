//! A type and its attributes, as parsed.

use proc_macro2::Span;
use syn::{DeriveInput, Expr, Ident, LitStr, Member, Type};

pub(super) struct Item<'a> {
    pub(super) input: &'a DeriveInput,
    /// The attribute that the user writes field keys in, for messages.
    pub(super) attribute: &'static str,
    pub(super) naming: Naming,
    pub(super) shape: Shape<'a>,
}

pub(super) enum Shape<'a> {
    Record(Fields<'a>),
    /// Has exactly one field.
    Newtype(Fields<'a>),
    /// An enum whose variants have no fields.
    Symbols(Vec<Variant<'a>>),
    /// An enum that carries data.
    Union(Vec<Variant<'a>>),
    /// An enum with `union`: each variant is written as the one type that it holds.
    BareUnion(Vec<Variant<'a>>),
}

pub(super) struct Naming {
    /// The declared name, or else the one that Rust's suggests.
    pub(super) name: LitStr,
    pub(super) is_declared: bool,
    pub(super) aliases: Vec<LitStr>,
    pub(super) doc: Option<String>,
}

pub(super) struct Variant<'a> {
    pub(super) ident: &'a Ident,
    pub(super) naming: Naming,
    pub(super) default: Option<Span>,
    pub(super) fields: Fields<'a>,
}

pub(super) struct Fields<'a> {
    pub(super) list: Vec<Field<'a>>,
    /// `PhantomData` fields, which are not on the wire.
    pub(super) markers: Vec<Member>,
}

pub(super) struct Field<'a> {
    pub(super) member: Member,
    pub(super) ty: &'a Type,
    pub(super) naming: Naming,
    /// The key, and its expression if it has one.
    pub(super) default: Option<(Span, Option<Expr>)>,
    pub(super) sensitive: Option<Span>,
    pub(super) unit: Option<LitStr>,
    /// The field that says whose `Personal` values it holds.
    pub(super) person: Option<Member>,
    pub(super) scale: Option<(u32, Span)>,
    pub(super) precision: Option<(u32, Span)>,
    pub(super) flags: Vec<(&'static str, Span)>,
}

/// Every number of this many digits fits a `Decimal`.
pub(super) const DEFAULT_PRECISION: u32 = 28;

impl<'a> Item<'a> {
    /// The fields of a struct, or of all an enum's variants.
    pub(super) fn fields(&self) -> impl Iterator<Item = &Field<'a>> {
        let groups = match &self.shape {
            Shape::Record(fields) | Shape::Newtype(fields) => vec![fields],
            Shape::Symbols(variants) | Shape::Union(variants) | Shape::BareUnion(variants) => {
                variants.iter().map(|variant| &variant.fields).collect()
            }
        };
        groups.into_iter().flat_map(|fields| &fields.list)
    }
}

impl<'a> Fields<'a> {
    /// The field that names the person of `field`, with its position.
    pub(super) fn person_of(&self, field: &Field<'_>) -> Option<(usize, &Field<'a>)> {
        let person = field.person.as_ref()?;
        self.list
            .iter()
            .enumerate()
            .find(|(_, it)| it.member == *person)
    }
}
