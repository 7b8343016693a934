//! The keys of a product whose events are computed from others, or formed from foreign records.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Ident, LitStr, Path, Token};

use super::keys::Keys;
use super::names;

/// Any one of these makes a product derived.
const DERIVED: [&str; 5] = [
    "derived_from",
    "transformation",
    "processing_version",
    "quality",
    "authoritative_for",
];

/// A purpose for which a derived product is authoritative, and who granted that.
pub(super) struct Grant(LitStr, LitStr);

impl Parse for Grant {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (purpose, _) = (input.parse()?, input.parse::<Token![,]>()?);
        if input.parse::<Ident>()? != "granted_by" {
            return Err(input.error(""));
        }
        let (_, by) = (input.parse::<Token![=]>()?, input.parse()?);
        input.parse::<Option<Token![,]>>()?;
        Ok(Self(purpose, by))
    }
}

/// An expression for the product's `Derivation`, if it is derived.
pub(super) fn derivation(keys: &mut Keys<'_>) -> Option<TokenStream> {
    DERIVED.iter().find(|key| keys.has(key))?;
    for other in ["translated_from", "proposals"] {
        if keys.has(other) {
            keys.lacks(&format!("is derived, so it cannot also have `{other}`"));
        }
    }
    let sources = keys.list::<Path>("derived_from");
    if sources.is_empty() && !keys.has("consume_only") {
        keys.lacks("does not say what it is derived from: add `derived_from(SomeEvent)`");
    }
    let [transformation, processing_version, quality] = [
        ("transformation", "does not say how it is derived"),
        ("processing_version", "does not say which code derives it"),
        ("quality", "does not say how far it can be relied on"),
    ]
    .map(|(key, lack)| keys.text(key, lack, names::not_blank));
    let grants = grants(keys);
    Some(quote! {
        ::esp_core::__private::Derivation {
            sources: &[#(<#sources as ::esp_core::Event>::CONTRACT),*],
            transformation: #transformation,
            processing_version: #processing_version,
            quality: #quality,
            grants: &[#(#grants),*],
        }
    })
}

fn grants(keys: &mut Keys<'_>) -> Vec<TokenStream> {
    let purposes = keys.list::<LitStr>("purposes");
    let mut grants = Vec::new();
    for Grant(purpose, by) in keys.repeated("authoritative_for") {
        if !purposes.is_empty() && !purposes.iter().any(|it| it.value() == purpose.value()) {
            let message = "the product may not be used for this; add it to `purposes(..)`";
            keys.report(syn::Error::new(purpose.span(), message));
        }
        let [purpose, by] = [purpose, by].map(|text| keys.checked(text, names::not_blank));
        grants.extend(purpose.zip(by).map(|(purpose, by)| quote!((#purpose, #by))));
    }
    grants
}

/// Fails to compile if `product` is held less closely than one of its sources.
pub(super) fn keeps_classification(keys: &Keys<'_>, product: &Ident) -> TokenStream {
    let message = "this event is classified higher than the product that is derived from it: \
                   raise `classification`";
    let sources = keys.list::<Path>("derived_from").into_iter();
    let checks = sources.filter(|_| keys.is_sound()).map(|source| {
        quote_spanned! {source.span()=>
            const _: () = ::core::assert!(
                ::esp_core::__private::is_as_classified(
                    &<#product as ::esp_core::Product>::CONTRACT,
                    &<#source as ::esp_core::Event>::CONTRACT,
                ),
                #message
            );
        }
    });
    checks.collect()
}

/// Fails to compile if an event has the type of one of its product's sources.
pub(super) fn has_a_type_of_its_own(product: &Path, name: &LitStr) -> TokenStream {
    let message =
        "a derived product cannot republish the type of its source: choose another `name`";
    quote_spanned! {name.span()=>
        const _: () = ::core::assert!(
            !::esp_core::__private::has_source_named(
                &<#product as ::esp_core::Product>::CONTRACT,
                #name,
            ),
            #message
        );
    }
}
