//! What `Event` and `Action` share: a struct that is `Data`, with fields that identify it.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, LitStr};

use super::keys::Keys;
use super::names;
use crate::data::{self, Host, HostedField};

/// The struct's `Data` implementation, and its fields.
pub(super) struct Record {
    pub(super) data: TokenStream,
    attribute: &'static str,
    fields: Vec<HostedField>,
}

impl Record {
    /// Its Avro name is the `record` key, or else follows from `name`.
    pub(super) fn new(
        keys: &mut Keys<'_>,
        input: &DeriveInput,
        attribute: &'static str,
        name: &LitStr,
        field_flags: &'static [&'static str],
        newtype_field: Option<&'static str>,
    ) -> Self {
        if !matches!(input.data, syn::Data::Struct(_)) {
            keys.lacks(&format!(
                "is not a struct: declare one {attribute} for each variant"
            ));
        }
        let host = Host {
            attribute,
            name: keys
                .optional("record")
                .unwrap_or_else(|| names::avro_record(name)),
            aliases: keys.list("aliases"),
            field_flags,
            newtype_field,
        };
        let mut fields = keys
            .ok(data::hosted_fields(input, &host))
            .unwrap_or_default();
        if field_flags.contains(&"key") {
            // Reordering a struct's fields must not change a business key.
            fields.sort_by(|a, b| a.name.cmp(&b.name));
        }
        let data = keys.is_sound().then(|| data::expand(input, Some(host)));
        let data = data.and_then(|data| keys.ok(data));
        Self {
            data: data.unwrap_or_else(|| data::fallback(input)),
            attribute,
            fields,
        }
    }

    /// An expression for the text of each field that has `flag`, with the flag's place.
    pub(super) fn texts(&self, keys: &mut Keys<'_>, flag: &str) -> Vec<(TokenStream, Span)> {
        let mut texts = Vec::new();
        for field in &self.fields {
            let Some((_, span)) = field.flags.iter().find(|(name, _)| *name == flag) else {
                continue;
            };
            if let Some(sensitive) = field.sensitive {
                let message = format!(
                    "a {flag} is stored and logged in the clear, so it cannot be sensitive; use an opaque id"
                );
                keys.report(syn::Error::new(sensitive, message));
            }
            let (member, ty) = (&field.member, &field.ty);
            let text =
                quote_spanned!(ty.span()=> <#ty as ::esp_core::__private::Subject>::to_subject);
            texts.push((quote!(#text(&self.#member)), *span));
        }
        texts
    }

    /// The wire names of the fields that have `flag`, with commas between them.
    pub(super) fn names(&self, flag: &str) -> String {
        let flagged = self
            .fields
            .iter()
            .filter(|field| field.flags.iter().any(|(name, _)| *name == flag));
        flagged
            .map(|field| &*field.name)
            .collect::<Vec<_>>()
            .join(",")
    }

    /// The constant that lists a check on the type of each field that has a flag.
    pub(super) fn identifiers(&self) -> TokenStream {
        let flagged = self.fields.iter().filter(|field| !field.flags.is_empty());
        let checks = flagged.map(|field| {
            let ty = &field.ty;
            quote_spanned!(ty.span()=> <#ty as ::esp_core::__private::Subject>::CHECK)
        });
        quote!(const IDENTIFIERS: &'static [::esp_core::__private::Check] = &[#(#checks),*];)
    }

    /// An expression for the text of the one field that is the subject.
    pub(super) fn subject(&self, keys: &mut Keys<'_>) -> TokenStream {
        let mut subjects = self.texts(keys, "subject").into_iter();
        let Some((subject, _)) = subjects.next() else {
            keys.lacks(&format!(
                "has no subject: put `#[{}(subject)]` on the field that says what it is about",
                self.attribute
            ));
            return quote!(::std::string::String::new());
        };
        if let Some((_, second)) = subjects.next() {
            let message = "there is already a subject, and a record has one key; remove this one";
            keys.report(syn::Error::new(second, message));
        }
        subject
    }
}
