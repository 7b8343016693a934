//! The code for one set of fields, which is the same in a struct and in a variant.
//!
//! Locals have a mixed-site span, so that a user's `default` expression cannot see them, and a
//! prefix, because no span keeps a constant of the same name from turning a binding into a pattern.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Expr, Ident, Lit, Member};

use super::ast::{DEFAULT_PRECISION, Field, Fields, Naming};

/// `quote!`, with hygiene for local variables.
macro_rules! code {
    ($($tokens:tt)*) => {
        ::quote::quote_spanned!(::proc_macro2::Span::mixed_site()=> $($tokens)*)
    };
}
pub(super) use code;

/// The trait that a field's type must have, which carries the field's scale, or that it has a person.
pub(super) fn data_trait(field: &Field<'_>) -> TokenStream {
    let avro = quote!(::esp_core::__private::avro);
    if field.person.is_some() {
        return quote!(#avro::Data<#avro::__private::OfPerson>);
    }
    let Some((scale, _)) = field.scale else {
        return quote!(#avro::Data);
    };
    let precision = field.precision.map_or(DEFAULT_PRECISION, |it| it.0);
    quote!(#avro::Data<#avro::__private::Scaled<#precision, #scale>>)
}

/// The path to the methods of a field's type. Every use has the type's span, so the compiler
/// reports a missing impl once.
pub(super) fn codec(field: &Field<'_>) -> TokenStream {
    let (ty, data) = (field.ty, data_trait(field));
    quote!(<#ty as #data>)
}

pub(super) fn binding(index: usize) -> Ident {
    format_ident!("__field{index}", span = Span::mixed_site())
}

/// The members that `TypeDecl` and `FieldDecl` share.
pub(super) fn naming(naming: &Naming) -> TokenStream {
    let Naming { name, aliases, .. } = naming;
    let doc = optional(naming.doc.as_ref().map(|doc| quote!(#doc)));
    quote!(name: #name, aliases: &[#(#aliases),*], doc: #doc)
}

pub(crate) fn optional(value: Option<TokenStream>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

fn default(field: &Field<'_>) -> Option<TokenStream> {
    let ty = field.ty;
    let value = match &field.default.as_ref()?.1 {
        None => quote!(<#ty as ::core::default::Default>::default()),
        Some(Expr::Lit(text)) if matches!(text.lit, Lit::Str(_)) => {
            quote!(<#ty as ::core::convert::From<&::core::primitive::str>>::from(#text))
        }
        Some(value) => quote!(#value),
    };
    // With the type stated, a mismatch is one error at the expression, however often it is used.
    Some(code!({ let __default: #ty = #value; __default }))
}

impl Fields<'_> {
    fn bindings(&self) -> Vec<Ident> {
        (0..self.list.len()).map(binding).collect()
    }

    /// A pattern that binds each field.
    pub(super) fn pattern(&self, path: &TokenStream) -> TokenStream {
        let (members, bindings) = (self.list.iter().map(|it| &it.member), self.bindings());
        quote!(#path { #(#members: #bindings,)* .. })
    }

    /// An expression that makes the struct or variant from one value for each field.
    pub(super) fn construct(
        &self,
        path: &TokenStream,
        values: impl IntoIterator<Item = TokenStream>,
    ) -> TokenStream {
        let (members, markers) = (self.list.iter().map(|it| &it.member), &self.markers);
        let values = values.into_iter();
        code!(#path { #(#members: #values,)* #(#markers: ::core::marker::PhantomData,)* })
    }

    /// A slice of `FieldDecl`.
    pub(super) fn describe(&self) -> TokenStream {
        let decls = self.list.iter().map(|field| {
            let (naming, codec) = (naming(&field.naming), codec(field));
            let sensitive = field.sensitive.is_some();
            let unit = optional(field.unit.as_ref().map(|unit| quote!(#unit)));
            let person = self.person_of(field).map(|(_, id)| &id.naming.name);
            let person = optional(person.map(|name| quote!(#name)));
            let default = default(field);
            let default =
                optional(default.map(|it| code!(|__out| #codec::avro_encode(&#it, __out))));
            code!(__avro::FieldDecl {
                #naming,
                sensitive: #sensitive,
                unit: #unit,
                person: #person,
                describe: #codec::avro_describe,
                default: #default,
            })
        });
        code!(&[#(#decls),*])
    }

    /// Holds each encrypted value that [`Self::pattern`] bound to its field and its person.
    fn check_places(&self) -> TokenStream {
        let checks = self.list.iter().zip(self.bindings()).filter_map(|(field, value)| {
            let (person, Naming { name, aliases, .. }) = (binding(self.person_of(field)?.0), &field.naming);
            Some(code!(__avro::in_field(__avro::check_place(#value, &[#name, #(#aliases),*], #person), #name)?;))
        });
        checks.collect()
    }

    /// The same for a `__value` that was just read.
    fn check_places_read(&self, path: &TokenStream) -> Option<TokenStream> {
        let (pattern, checks) = (self.pattern(path), self.check_places());
        (!checks.is_empty()).then(
            || code!(#[allow(irrefutable_let_patterns)] if let #pattern = &__value { #checks }),
        )
    }

    /// Writes the fields that [`Self::pattern`] bound.
    pub(super) fn encode(&self) -> TokenStream {
        let names = self.list.iter().map(|field| &field.naming.name);
        let (codecs, bindings) = (self.list.iter().map(codec), self.bindings());
        let checks = self.check_places();
        code! {
            #checks
            __out.enter()?;
            #(__avro::in_field(#codecs::avro_encode(#bindings, __out), #names)?;)*
            __out.leave();
            ::core::result::Result::Ok(())
        }
    }

    /// Reads the fields as they were declared.
    pub(super) fn decode(&self, path: &TokenStream) -> TokenStream {
        let values = self.list.iter().map(|field| {
            let (codec, name) = (codec(field), &field.naming.name);
            code!(__avro::in_field(#codec::avro_decode(__input), #name)?)
        });
        let (value, checks) = (self.construct(path, values), self.check_places_read(path));
        code! {
            __input.enter()?;
            let __value = #value;
            #checks
            __input.leave();
            ::core::result::Result::Ok(__value)
        }
    }

    /// Reads the fields as the plan in `__step` says, and fills in those that the writer lacks.
    pub(super) fn convert(&self, path: &TokenStream) -> TokenStream {
        let (codecs, bindings) = (self.list.iter().map(codec), self.bindings());
        let positions = 0..self.list.len();
        let values = self.list.iter().zip(&bindings).map(|(field, binding)| {
            let codec = codec(field);
            let absent = default(field).unwrap_or_else(|| code!(#codec::avro_absent()?));
            code!(match #binding {
                ::core::option::Option::Some(__value) => __value,
                ::core::option::Option::None => #absent,
            })
        });
        let (value, checks) = (self.construct(path, values), self.check_places_read(path));
        code! {
            #(let mut #bindings = ::core::option::Option::None;)*
            __input.fields(__step, |__index, __step, __input| match __index {
                #(#positions => #codecs::avro_read(__step, __input).map(|__value| {
                    #bindings = ::core::option::Option::Some(__value);
                }),)*
                _ => ::core::result::Result::Err(__avro::Step::misapplied()),
            })?;
            let __value = #value;
            #checks
            ::core::result::Result::Ok(__value)
        }
    }

    /// Formats the fields that [`Self::pattern`] bound, under their Rust names.
    pub(super) fn show(&self, ident: &Ident) -> TokenStream {
        let title = ident.unraw().to_string();
        let fields = self.list.iter().zip(self.bindings()).map(|(field, it)| {
            let codec = codec(field);
            let value = match field.sensitive {
                Some(_) => code!(&__avro::Sensitive),
                None => code!(&::core::fmt::from_fn(|__f| #codec::avro_show(#it, __f))),
            };
            match &field.member {
                Member::Named(name) => {
                    let name = name.unraw().to_string();
                    code!(.field(#name, #value))
                }
                Member::Unnamed(_) => code!(.field(#value)),
            }
        });
        let start = match self.list.first().map(|field| &field.member) {
            Some(Member::Unnamed(_)) => code!(debug_tuple),
            _ => code!(debug_struct),
        };
        code!(__f.#start(#title) #(#fields)* .finish())
    }
}
