//! The mistakes that can be seen in one type. The first one found is the only one reported.

use std::collections::HashSet;

use proc_macro2::Span;
use syn::{Error, GenericArgument, LitStr, PathArguments, Type};

use super::ast::{DEFAULT_PRECISION, Field, Fields, Item, Naming, Shape, Variant};

/// The most decimal places that a `Decimal` has.
const MAX_SCALE: u32 = 28;
/// The most digits that always fit the codec's 128-bit arithmetic.
const MAX_PRECISION: u32 = 38;

pub(super) fn item(item: &Item<'_>) -> syn::Result<()> {
    if let Some(lifetime) = item.input.generics.lifetimes().next() {
        let message = "event data cannot borrow; use owned types, such as `String`";
        return Err(Error::new_spanned(lifetime, message));
    }
    match &item.shape {
        Shape::Newtype(fields) => {
            newtype(item, &fields.list[0])?;
            person(fields, &fields.list[0])?;
        }
        Shape::Record(fields) => {
            named_type(item)?;
            record(fields)?;
        }
        Shape::Symbols(variants) => {
            named_type(item)?;
            symbols(item, variants)?;
        }
        Shape::Union(variants) => {
            named_type(item)?;
            union(variants)?;
        }
        Shape::BareUnion(variants) => bare_union(item, variants)?,
    }
    item.fields().try_for_each(|field| decimal(item, field))
}

fn named_type(item: &Item<'_>) -> syn::Result<()> {
    if !item.naming.is_declared {
        let ident = &item.input.ident;
        let message = format!(
            "`{ident}` needs a wire name, so that renaming it in Rust changes nothing; \
             add `#[data(name = \"com.acme.{ident}\")]`"
        );
        return Err(Error::new(ident.span(), message));
    }
    names([&item.naming], Dots::Allowed)
}

fn newtype(item: &Item<'_>, field: &Field<'_>) -> syn::Result<()> {
    if let Some(span) = declared_name(&item.naming).or(declared_name(&field.naming)) {
        let message = "a newtype is written as the type inside it, and has no name; \
                       remove this, or use a struct with a named field";
        return Err(Error::new(span, message));
    }
    if let Some(unit) = &field.unit {
        let message = "a newtype has no unit; put it on the field that holds the newtype";
        return Err(Error::new(unit.span(), message));
    }
    if let Some((span, _)) = field.default {
        let message = "a newtype has no default; put it on the field that holds the newtype";
        return Err(Error::new(span, message));
    }
    Ok(())
}

fn record(fields: &Fields<'_>) -> syn::Result<()> {
    names(fields.list.iter().map(|it| &it.naming), Dots::Refused)?;
    fields
        .list
        .iter()
        .try_for_each(|field| person(fields, field))
}

fn person(fields: &Fields<'_>, field: &Field<'_>) -> syn::Result<()> {
    let Some(person) = &field.person else {
        return Ok(());
    };
    let message = match fields.person_of(field) {
        _ if !field.flags.is_empty() => {
            "a subject or a key is stored and logged in the clear, so it cannot be personal; use an opaque id"
        }
        _ if field.scale.is_some() => {
            "a `Personal` takes no `scale`; put the `Decimal` in a newtype that has one"
        }
        None => {
            "there is no such field beside this one; `person` names the field that has the person's id"
        }
        Some((_, id)) if id.person.is_some() || id.sensitive.is_some() => {
            "a person's id is stored in the clear, so it cannot be personal or sensitive; use an opaque id"
        }
        Some(_) => return Ok(()),
    };
    Err(Error::new_spanned(person, message))
}

fn symbols(item: &Item<'_>, variants: &[Variant<'_>]) -> syn::Result<()> {
    if variants.is_empty() {
        let message = "an enum with no variants has no value to write; add one";
        return Err(Error::new(item.input.ident.span(), message));
    }
    if let Some(alias) = variants.iter().find_map(|it| it.naming.aliases.first()) {
        let message = "Avro has no aliases for enum symbols; keep the old symbol with `name = ..`";
        return Err(Error::new(alias.span(), message));
    }
    if let Some(second) = variants.iter().filter_map(|it| it.default).nth(1) {
        let message = "only one variant can be the default; remove this";
        return Err(Error::new(second, message));
    }
    names(variants.iter().map(|it| &it.naming), Dots::Refused)
}

fn union(variants: &[Variant<'_>]) -> syn::Result<()> {
    if let Some(default) = variants.iter().find_map(|it| it.default) {
        let message = "an enum that carries data is an Avro union, which has no default for \
                       unknown variants; remove this";
        return Err(Error::new(default, message));
    }
    names(variants.iter().map(|it| &it.naming), Dots::Allowed)?;
    variants.iter().try_for_each(|it| record(&it.fields))
}

fn bare_union(item: &Item<'_>, variants: &[Variant<'_>]) -> syn::Result<()> {
    if variants.is_empty() {
        return symbols(item, variants);
    }
    for variant in variants {
        let [field] = variant.fields.list.as_slice() else {
            let message =
                "in a `union`, each variant holds exactly one value, as in `Text(String)`";
            return Err(Error::new(variant.ident.span(), message));
        };
        person(&variant.fields, field)?;
        let namings = [&item.naming, &variant.naming, &field.naming];
        let mut keys = (namings.into_iter().filter_map(declared_name))
            .chain(variant.default)
            .chain(field.default.as_ref().map(|it| it.0))
            .chain(field.unit.as_ref().map(LitStr::span));
        if let Some(span) = keys.next() {
            let message = "a `union` is written as the types inside it, and has no names, \
                           defaults or units of its own; remove this";
            return Err(Error::new(span, message));
        }
    }
    Ok(())
}

fn declared_name(naming: &Naming) -> Option<Span> {
    let name = naming.is_declared.then_some(&naming.name);
    name.or(naming.aliases.first()).map(LitStr::span)
}

#[derive(Clone, Copy, PartialEq)]
enum Dots {
    Allowed,
    Refused,
}

/// Checks names that share a scope, with their aliases.
fn names<'a>(namings: impl IntoIterator<Item = &'a Naming>, dots: Dots) -> syn::Result<()> {
    let mut seen = HashSet::new();
    for naming in namings {
        for (at, literal) in [&naming.name]
            .into_iter()
            .chain(&naming.aliases)
            .enumerate()
        {
            let name = literal.value();
            let is_valid = match dots {
                // An alias is how Avro reads a writer's name that breaks its rules.
                _ if at > 0 => !name.is_empty(),
                Dots::Allowed => name.split('.').all(is_identifier),
                Dots::Refused => is_identifier(&name),
            };
            let message = if !is_valid {
                format!(
                    "`{name}` is not an Avro name; use ASCII letters, digits and `_`, \
                     with no digit first"
                )
            } else if !seen.insert(name.clone()) {
                format!("`{name}` is already a name or an alias here; choose another")
            } else {
                continue;
            };
            return Err(Error::new(literal.span(), message));
        }
    }
    Ok(())
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn decimal(item: &Item<'_>, field: &Field<'_>) -> syn::Result<()> {
    let (span, message) = match (field.scale, field.precision) {
        (None, Some((_, span))) => (span, "`precision` needs a scale; add `scale = 2`".into()),
        (None, None) if holds_decimal(field.ty) => {
            let message = format!(
                "a `Decimal` needs its number of decimal places; add `#[{}(scale = 2)]`",
                item.attribute
            );
            return Err(Error::new_spanned(field.ty, message));
        }
        (Some((scale, span)), _) if scale > MAX_SCALE => {
            let message = format!("a `Decimal` has at most {MAX_SCALE} decimal places; lower this");
            (span, message)
        }
        (Some((scale, _)), Some((precision, span)))
            if !(scale.max(1)..=MAX_PRECISION).contains(&precision) =>
        {
            let message = format!(
                "`precision` counts all digits; use {} to {MAX_PRECISION}, or leave it out for \
                 {DEFAULT_PRECISION}",
                scale.max(1)
            );
            (span, message)
        }
        _ => return Ok(()),
    };
    Err(Error::new(span, message))
}

/// This only improves the message: a decimal that it misses, behind a type alias, fails its trait
/// bound. A user's own `Decimal` gets past it by a path, as in `self::Decimal`.
fn holds_decimal(ty: &Type) -> bool {
    let path = match ty {
        Type::Group(group) => return holds_decimal(&group.elem),
        Type::Path(ty) => &ty.path,
        _ => return false,
    };
    let (Some(first), Some(last)) = (path.segments.first(), path.segments.last()) else {
        return false;
    };
    match &last.arguments {
        PathArguments::AngleBracketed(inner) => {
            let containers = ["Option", "Vec", "Box", "HashMap", "BTreeMap"];
            containers.iter().any(|name| last.ident == name)
                && (inner.args.iter())
                    .any(|it| matches!(it, GenericArgument::Type(ty) if holds_decimal(ty)))
        }
        _ => last.ident == "Decimal" && (path.segments.len() == 1 || first.ident == "rust_decimal"),
    }
}
