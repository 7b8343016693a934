//! The `where` clause of a generic type's impl.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Generics, Ident, parse_quote};

use super::ast::Item;
use super::fields::data_trait;

/// What the trait itself asks of `Self`.
pub(super) fn with_supertraits(generics: &Generics) -> Generics {
    let mut generics = generics.clone();
    if generics.type_params().next().is_some() {
        let bound = parse_quote!(Self: ::core::marker::Send + ::core::marker::Sync + 'static);
        generics.make_where_clause().predicates.push(bound);
    }
    generics
}

/// Bounds each parameter that a field uses. Bounding the fields' types instead would send the trait
/// solver round in circles on a recursive type, so that is kept for associated types.
pub(super) fn infer(item: &Item<'_>) -> Generics {
    let declared = &item.input.generics;
    let mut generics = with_supertraits(declared);
    let predicates = &mut generics.make_where_clause().predicates;
    for field in item.fields() {
        let (ty, data) = (field.ty, data_trait(field));
        for param in declared.type_params().map(|param| &param.ident) {
            match usage(ty.to_token_stream(), param) {
                Usage::None => continue,
                Usage::Itself | Usage::Projected if field.person.is_some() => {
                    predicates.push(parse_quote!(#ty: #data + ::esp_core::__private::avro::__private::HoldsPersonal));
                }
                Usage::Itself => predicates.push(parse_quote!(#param: #data)),
                Usage::Projected => predicates.push(parse_quote!(#ty: #data)),
            }
            if let Some((_, None)) = field.default {
                predicates.push(parse_quote!(#ty: ::core::default::Default));
            }
        }
    }
    generics
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    None,
    Itself,
    /// As in `A::Key` or `<A as Action>::Key`.
    Projected,
}

fn usage(tokens: TokenStream, param: &Ident) -> Usage {
    let mut found = Usage::None;
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        found = found.max(match token {
            TokenTree::Group(group) => usage(group.stream(), param),
            TokenTree::Ident(ident) if ident == *param => match tokens.peek() {
                Some(TokenTree::Punct(next)) if next.as_char() == ':' => Usage::Projected,
                Some(TokenTree::Ident(next)) if next == "as" => Usage::Projected,
                _ => Usage::Itself,
            },
            _ => Usage::None,
        });
    }
    found
}
