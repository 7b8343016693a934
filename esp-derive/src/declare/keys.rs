//! The keys of a type's own attribute, and the first mistake among them.

use std::collections::BTreeMap;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::parse::{Parse, Parser};
use syn::punctuated::Punctuated;
use syn::{DeriveInput, Ident, LitInt, LitStr, Token};

use super::provenance::Grant;
use super::terms::Rule;
use crate::attrs;

/// How a key is written.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// `key = "text"`
    Text,
    /// `key = SomeType`
    Type,
    /// `key = word`
    Word,
    /// `key("a", "b")`
    List,
    /// `key(SomeType, Another)`
    Types,
    /// `key = 12`
    Number,
    /// `key("text", expression)`, any number of times
    Rule,
    /// `key("text", granted_by = "text")`, any number of times
    Grant,
    /// `key`
    Flag,
}

/// A key that an attribute takes, with an example for error messages.
pub(super) struct Key(
    pub(super) &'static str,
    pub(super) Form,
    pub(super) &'static str,
);

pub(super) struct Keys<'a> {
    input: &'a DeriveInput,
    attribute: &'static str,
    known: &'static [Key],
    given: BTreeMap<&'static str, Vec<TokenStream>>,
    mistake: Option<syn::Error>,
}

impl<'a> Keys<'a> {
    pub(super) fn parse(
        input: &'a DeriveInput,
        attribute: &'static str,
        known: &'static [Key],
    ) -> Self {
        let mut given = BTreeMap::new();
        let parsed = attrs::for_each_key(&input.attrs, attribute, |name, meta| {
            let Some(Key(name, form, example)) = known.iter().find(|key| key.0 == name) else {
                let names: Vec<_> = known.iter().map(|key| format!("`{}`", key.0)).collect();
                return Err(meta.error(format!("unknown key; use one of {}", names.join(", "))));
            };
            let value = value(*form, meta).map_err(|error| {
                syn::Error::new(error.span(), format!("write it as `{example}`"))
            })?;
            let values: &mut Vec<_> = given.entry(*name).or_default();
            values.push(value);
            match (form, values.len()) {
                (Form::Rule | Form::Grant, _) | (_, 1) => Ok(()),
                _ => Err(syn::Error::new_spanned(
                    &meta.path,
                    "this key is given twice; remove one",
                )),
            }
        });
        let mut keys = Self {
            input,
            attribute,
            known,
            given,
            mistake: parsed.err(),
        };
        if !input.generics.params.is_empty() {
            let message = format!("one {attribute} is one concrete type; remove the parameters");
            keys.report(syn::Error::new_spanned(&input.generics, message));
        }
        keys
    }

    pub(super) fn report(&mut self, mistake: syn::Error) {
        self.mistake.get_or_insert(mistake);
    }

    /// Keeps the value, or reports the mistake.
    pub(super) fn ok<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|mistake| self.report(mistake)).ok()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.mistake.is_none()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.given.contains_key(key)
    }

    pub(super) fn optional<T: Parse>(&self, key: &str) -> Option<T> {
        self.repeated(key).pop()
    }

    pub(super) fn repeated<T: Parse>(&self, key: &str) -> Vec<T> {
        let values = self.given.get(key).into_iter().flatten().cloned();
        values.filter_map(|value| syn::parse2(value).ok()).collect()
    }

    /// `lack` finishes the sentence "`Type` …".
    pub(super) fn required<T: Parse>(&mut self, key: &str, lack: &str) -> Option<T> {
        let value = self.optional(key);
        if value.is_none() {
            let example = self.known.iter().find(|k| k.0 == key).map_or(key, |k| k.2);
            self.lacks(&format!(
                "{lack}: add `{example}` to `#[{}(..)]`",
                self.attribute
            ));
        }
        value
    }

    /// A required text that `check` accepts, or else an empty one.
    pub(super) fn text(&mut self, key: &str, lack: &str, check: Check) -> LitStr {
        let text = self.required(key, lack);
        let text = text.and_then(|text| self.checked(text, check));
        text.unwrap_or_else(|| LitStr::new("", Span::call_site()))
    }

    pub(super) fn checked(&mut self, text: LitStr, check: Check) -> Option<LitStr> {
        let verdict = check(&text.value()).map_err(|rule| syn::Error::new(text.span(), rule));
        self.ok(verdict).map(|()| text)
    }

    pub(super) fn list<T: Parse>(&self, key: &str) -> Vec<T> {
        let tokens = self.optional(key).unwrap_or_default();
        let list = Punctuated::<T, Token![,]>::parse_terminated.parse2(tokens);
        list.into_iter().flatten().collect()
    }

    /// A list of texts, each of which `check` must accept.
    pub(super) fn texts(&mut self, key: &str, check: Check) -> Vec<LitStr> {
        let texts = self.list(key).into_iter();
        texts.filter_map(|text| self.checked(text, check)).collect()
    }

    /// Looks `word` up among `choices`, and gives the name beside it.
    pub(super) fn choose(&mut self, word: &Ident, choices: &[(&str, &str)]) -> Option<Ident> {
        self.look_up(&word.to_string(), word.span(), choices)
    }

    pub(super) fn look_up(
        &mut self,
        word: &str,
        span: Span,
        choices: &[(&str, &str)],
    ) -> Option<Ident> {
        let found = choices.iter().find(|(choice, _)| word == *choice);
        let found = found
            .map(|(_, name)| Ident::new(name, span))
            .ok_or_else(|| {
                let words: Vec<_> = choices
                    .iter()
                    .map(|(word, _)| format!("`{word}`"))
                    .collect();
                syn::Error::new(span, format!("use one of {}", words.join(", ")))
            });
        self.ok(found)
    }

    /// The doc comment. `what` says what it should tell the reader.
    pub(super) fn meaning(&mut self, what: &str) -> String {
        attrs::doc(&self.input.attrs).unwrap_or_else(|| {
            self.lacks(&format!(
                "has no declared meaning: add a doc comment (`/// …`) that says {what}"
            ));
            String::new()
        })
    }

    pub(super) fn lacks(&mut self, problem: &str) {
        let name = &self.input.ident;
        self.report(syn::Error::new(name.span(), format!("`{name}` {problem}")));
    }

    /// The derive's whole output.
    pub(super) fn finish(self, implementation: TokenStream) -> TokenStream {
        let mistake = self.mistake.map(syn::Error::into_compile_error);
        mistake.into_iter().chain([implementation]).collect()
    }
}

/// Accepts a text, or gives the rule that it breaks.
pub(super) type Check = fn(&str) -> Result<(), &'static str>;

fn value(form: Form, meta: &syn::meta::ParseNestedMeta<'_>) -> syn::Result<TokenStream> {
    Ok(match form {
        Form::Text => meta.value()?.parse::<LitStr>()?.into_token_stream(),
        Form::Type => meta.value()?.parse::<syn::Path>()?.into_token_stream(),
        Form::Word => meta.value()?.parse::<Ident>()?.into_token_stream(),
        Form::Number => meta.value()?.parse::<LitInt>()?.into_token_stream(),
        Form::List => in_brackets(meta, Punctuated::<LitStr, Token![,]>::parse_terminated)?,
        Form::Types => in_brackets(meta, Punctuated::<syn::Path, Token![,]>::parse_terminated)?,
        Form::Rule => in_brackets(meta, Rule::parse)?,
        // A missing grantor has no token to point at.
        Form::Grant => {
            in_brackets(meta, Grant::parse).map_err(|_| syn::Error::new_spanned(&meta.path, ""))?
        }
        Form::Flag if meta.input.peek(Token![=]) => return Err(meta.error("")),
        Form::Flag => TokenStream::new(),
    })
}

/// The tokens between the key's parentheses, if `parser` takes them.
fn in_brackets(
    meta: &syn::meta::ParseNestedMeta<'_>,
    parser: impl Parser,
) -> syn::Result<TokenStream> {
    let content;
    syn::parenthesized!(content in meta.input);
    let tokens: TokenStream = content.parse()?;
    parser.parse2(tokens.clone()).map(|_| tokens)
}
