//! From syntax to an [`Item`]. Only what cannot be represented is refused here.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Ident, LitInt, LitStr, Member, Token, Type};

use super::Host;
use super::ast::{Field, Fields, Item, Naming, Shape, Variant};
use crate::attrs::{doc, for_each_key, set_once};

const DATA: &str = "data";

pub(super) fn item<'a>(input: &'a DeriveInput, host: Option<&Host>) -> syn::Result<Item<'a>> {
    let mut union = None;
    let naming = match host {
        Some(host) => {
            refuse_data_attribute(&input.attrs, host)?;
            Naming {
                name: host.name.clone(),
                is_declared: true,
                aliases: host.aliases.clone(),
                doc: doc(&input.attrs),
            }
        }
        None => naming(
            &input.attrs,
            DATA,
            literal(&input.ident),
            |word, key| match (word, &input.data) {
                ("union", Data::Enum(_)) => set_once(&mut union, flag(word, key)?, key),
                (_, Data::Enum(_)) => {
                    Err(key.error("unknown key; an enum takes `name`, `alias` and `union`"))
                }
                _ => Err(key.error("unknown key; a type takes `name` and `alias`")),
            },
        )?,
    };
    let shape = match (&input.data, host) {
        (Data::Struct(data), _) => {
            let fields = fields(&data.fields, host)?;
            let is_tuple = matches!(data.fields, syn::Fields::Unnamed(_));
            if is_tuple && fields.list.len() == 1 && host.is_none() {
                Shape::Newtype(fields)
            } else {
                Shape::Record(fields)
            }
        }
        (Data::Enum(data), None) => {
            let variants = data.variants.iter().map(variant);
            let variants = variants.collect::<syn::Result<Vec<_>>>()?;
            if union.is_some() {
                Shape::BareUnion(variants)
            } else if variants.iter().all(|it| it.fields.list.is_empty()) {
                Shape::Symbols(variants)
            } else {
                Shape::Union(variants)
            }
        }
        (Data::Enum(data), Some(Host { attribute, .. })) => {
            let message = format!("an {attribute} must be a struct; put this enum in a field");
            return Err(Error::new(data.enum_token.span, message));
        }
        (Data::Union(data), _) => {
            let message = "a Rust union has no Avro form; use an enum";
            return Err(Error::new(data.union_token.span, message));
        }
    };
    Ok(Item {
        input,
        attribute: host.map_or(DATA, |host| host.attribute),
        naming,
        shape,
    })
}

/// Ignoring a `#[data(sensitive)]` here would put the value in logs.
fn refuse_data_attribute(attrs: &[Attribute], host: &Host) -> syn::Result<()> {
    let Some(attr) = attrs.iter().find(|attr| attr.path().is_ident(DATA)) else {
        return Ok(());
    };
    let message = format!("in an {0}, write `#[{0}(..)]` instead", host.attribute);
    Err(Error::new_spanned(attr.path(), message))
}

fn literal(ident: &Ident) -> LitStr {
    LitStr::new(&ident.unraw().to_string(), ident.span())
}

/// Reads `name` and `alias`, and passes every other key on.
fn naming(
    attrs: &[Attribute],
    attribute: &str,
    implied: LitStr,
    mut other: impl FnMut(&str, &ParseNestedMeta<'_>) -> syn::Result<()>,
) -> syn::Result<Naming> {
    let (mut name, mut aliases) = (None, Vec::new());
    for_each_key(attrs, attribute, |word, key| match word {
        "name" => set_once(&mut name, key.value()?.parse()?, key),
        "alias" => key.value()?.parse().map(|alias| aliases.push(alias)),
        _ => other(word, key),
    })?;
    Ok(Naming {
        is_declared: name.is_some(),
        name: name.unwrap_or(implied),
        aliases,
        doc: doc(attrs),
    })
}

fn variant(variant: &syn::Variant) -> syn::Result<Variant<'_>> {
    let mut default = None;
    let implied = literal(&variant.ident);
    let naming = naming(&variant.attrs, DATA, implied, |word, key| match word {
        "default" => set_once(&mut default, flag(word, key)?, key),
        _ => Err(key.error("unknown key; a variant takes `name`, `alias` and `default`")),
    })?;
    Ok(Variant {
        ident: &variant.ident,
        naming,
        default,
        fields: fields(&variant.fields, None)?,
    })
}

fn fields<'a>(fields: &'a syn::Fields, host: Option<&Host>) -> syn::Result<Fields<'a>> {
    let all = fields.iter().zip(fields.members());
    let (markers, data): (Vec<_>, Vec<_>) = all.partition(|(field, _)| is_marker(&field.ty));
    let is_alone = data.len() == 1;
    let list = data.into_iter().map(|(syntax, member)| {
        let unnamed = |name: &str| LitStr::new(name, syntax.ty.span());
        let implied = match &member {
            Member::Named(ident) => literal(ident),
            Member::Unnamed(_) if is_alone => {
                unnamed(host.and_then(|host| host.newtype_field).unwrap_or("value"))
            }
            Member::Unnamed(position) => unnamed(&format!("field_{}", position.index)),
        };
        field(syntax, member, implied, host)
    });
    Ok(Fields {
        list: list.collect::<syn::Result<_>>()?,
        markers: markers.into_iter().map(|(_, member)| member).collect(),
    })
}

fn is_marker(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => is_marker(&group.elem),
        Type::Path(ty) => (ty.path.segments.last()).is_some_and(|it| it.ident == "PhantomData"),
        _ => false,
    }
}

fn field<'a>(
    syntax: &'a syn::Field,
    member: Member,
    implied: LitStr,
    host: Option<&Host>,
) -> syn::Result<Field<'a>> {
    if let Some(host) = host {
        refuse_data_attribute(&syntax.attrs, host)?;
    }
    let (attribute, known) = host.map_or((DATA, &[][..]), |it| (it.attribute, it.field_flags));
    let (mut default, mut sensitive, mut scale, mut precision) = (None, None, None, None);
    let (mut unit, mut person) = (None, None);
    let mut spans = vec![None; known.len()];
    let naming = naming(&syntax.attrs, attribute, implied, |word, key| match word {
        "default" => {
            let has_value = key.input.peek(Token![=]);
            let value = has_value.then(|| key.value()?.parse()).transpose()?;
            set_once(&mut default, (key.path.span(), value), key)
        }
        "sensitive" => set_once(&mut sensitive, flag(word, key)?, key),
        "unit" => set_once(&mut unit, key.value()?.parse()?, key),
        "person" => {
            let value = key.value()?;
            let unnamed = |cause: Error| {
                Error::new(
                    cause.span(),
                    "name a field with no quotes, as in `person = customer_id`",
                )
            };
            set_once(&mut person, value.parse().map_err(unnamed)?, key)
        }
        "scale" => set_once(&mut scale, number(key)?, key),
        "precision" => set_once(&mut precision, number(key)?, key),
        _ => match known.iter().position(|flag| *flag == word) {
            Some(index) => set_once(&mut spans[index], flag(word, key)?, key),
            None => {
                let flags: String = known.iter().map(|flag| format!("`{flag}`, ")).collect();
                Err(key.error(format!(
                    "unknown key; a field takes {flags}`name`, `alias`, `default`, `sensitive`, \
                     `person`, `unit`, `scale` and `precision`"
                )))
            }
        },
    })?;
    let flags = known.iter().zip(spans);
    Ok(Field {
        member,
        ty: &syntax.ty,
        naming,
        default,
        sensitive,
        unit,
        person,
        scale,
        precision,
        flags: (flags.filter_map(|(flag, span)| Some((*flag, span?)))).collect(),
    })
}

fn flag(word: &str, key: &ParseNestedMeta<'_>) -> syn::Result<Span> {
    if key.input.is_empty() || key.input.peek(Token![,]) {
        return Ok(key.path.span());
    }
    Err(key.error(format!("`{word}` takes no value here; write it alone")))
}

fn number(key: &ParseNestedMeta<'_>) -> syn::Result<(u32, Span)> {
    let literal: LitInt = key.value()?.parse()?;
    Ok((literal.base10_parse()?, literal.span()))
}
