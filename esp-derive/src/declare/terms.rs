//! The keys that are mostly for the catalog.

use std::time::UNIX_EPOCH;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Expr, LitInt, LitStr, Token};

use super::keys::{Check, Form, Key, Keys};
use super::{names, provenance};
use crate::data::optional;

pub(super) const REFERENCES: Key = Key(
    "references",
    Form::List,
    r#"references("https://glossary.example.com/order")"#,
);
pub(super) const CLARIFICATION: Key = Key(
    "clarification",
    Form::Text,
    r#"clarification = "Tax was always included.""#,
);

/// An expression for a product's `&'static ProductTerms`.
pub(super) fn of_product(keys: &mut Keys<'_>) -> TokenStream {
    let partitions = keys.optional::<LitInt>("partitions").and_then(|count| {
        let rule = syn::Error::new(count.span(), "use 1 to 100,000 partitions");
        let count = count.base10_parse::<u32>().ok();
        keys.ok(count.filter(|n| (1..=100_000).contains(n)).ok_or(rule))
    });
    let usual = quote!(::esp_core::__private::ProductTerms::USUAL.partitions);
    let partitions = partitions.map_or(usual, ToTokens::into_token_stream);
    let readers = keys.texts("readers", names::plain);
    let derivation = optional(provenance::derivation(keys));
    let translated_from = keys.texts("translated_from", names::plain);
    let max_lag = keys.optional::<LitStr>("max_lag").and_then(|text| {
        let rule = r#"write a duration such as "5s" or "250ms""#;
        let lag = humantime::parse_duration(&text.value()).ok();
        let millis = lag.and_then(|lag| u64::try_from(lag.as_millis()).ok());
        keys.ok(millis
            .filter(|millis| *millis > 0)
            .ok_or(syn::Error::new(text.span(), rule)))
    });
    let max_lag = optional(max_lag.map(|ms| quote!(::core::time::Duration::from_millis(#ms))));
    let availability = note(keys, "availability", names::percentage);
    let guidance = note(keys, "guidance", names::not_blank);
    let deprecated = note(keys, "deprecated", names::not_blank);
    let sunset = optional(sunset(keys).map(ToTokens::into_token_stream));
    let gloss = gloss(keys);
    quote! {
        &const {
            ::esp_core::__private::ProductTerms {
                partitions: #partitions,
                readers: &[#(#readers),*],
                derivation: #derivation,
                translated_from: &[#(#translated_from),*],
                max_lag: #max_lag,
                availability: #availability,
                guidance: #guidance,
                deprecated: #deprecated,
                sunset: #sunset,
                gloss: #gloss,
            }
        }
    }
}

fn sunset(keys: &mut Keys<'_>) -> Option<i64> {
    let date = keys.optional::<LitStr>("sunset")?;
    if !keys.has("deprecated") {
        let message = r#"a sunset needs a notice: add `deprecated = "Use … instead."`"#;
        keys.report(syn::Error::new(date.span(), message));
    }
    let time = humantime::parse_rfc3339(&format!("{}T00:00:00Z", date.value())).ok();
    let seconds = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let rule = syn::Error::new(date.span(), r#"write a date such as "2030-06-30""#);
    keys.ok(seconds.map(|time| time.as_secs().cast_signed()).ok_or(rule))
}

/// A quality rule: what it says, and the expression that is true when it is kept.
pub(super) struct Rule(LitStr, Expr);

impl Parse for Rule {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (statement, _, holds) = (input.parse()?, input.parse::<Token![,]>()?, input.parse()?);
        input.parse::<Option<Token![,]>>()?;
        Ok(Self(statement, holds))
    }
}

/// An expression for an event's `&'static EventTerms`, and the statements that return the first
/// rule that `self` breaks.
pub(super) fn of_event(keys: &mut Keys<'_>, subject_field: &str) -> (TokenStream, TokenStream) {
    let (mut statements, mut checks) = (Vec::new(), TokenStream::new());
    for Rule(statement, holds) in keys.repeated("rule") {
        statements.extend(keys.checked(statement.clone(), names::not_blank));
        checks.extend(quote! {
            let __holds: ::core::primitive::bool = #holds;
            if !__holds {
                return ::core::option::Option::Some(#statement);
            }
        });
    }
    let subject_field = optional((!subject_field.is_empty()).then(|| quote!(#subject_field)));
    let gloss = gloss(keys);
    let terms = quote! {
        &::esp_core::__private::EventTerms {
            subject_field: #subject_field,
            rules: &[#(#statements),*],
            gloss: #gloss,
        }
    };
    (terms, checks)
}

fn gloss(keys: &mut Keys<'_>) -> TokenStream {
    let references = keys.texts("references", names::not_blank);
    let clarification = note(keys, "clarification", names::not_blank);
    quote! {
        ::esp_core::__private::Gloss {
            references: &[#(#references),*],
            clarification: #clarification,
        }
    }
}

fn note(keys: &mut Keys<'_>, key: &str, check: Check) -> TokenStream {
    let text = keys
        .optional(key)
        .and_then(|text| keys.checked(text, check));
    optional(text.map(ToTokens::into_token_stream))
}
