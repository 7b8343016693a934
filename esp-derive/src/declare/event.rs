//! `#[derive(Event)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Fields, Ident, LitStr, Path, Type};

use super::keys::{Form, Key, Keys};
use super::subject::Record;
use super::{names, provenance, terms};

const KEYS: &[Key] = &[
    Key("product", Form::Type, "product = YourProduct"),
    Key("class", Form::Word, "class = StateChange"),
    Key("name", Form::Text, r#"name = "com.acme.order.placed""#),
    Key("version", Form::Text, r#"version = "1.0""#),
    Key("record", Form::Text, r#"record = "com.acme.OrderPlaced""#),
    Key("aliases", Form::List, r#"aliases("com.acme.OrderCreated")"#),
    Key(
        "rule",
        Form::Rule,
        r#"rule("The total is not negative.", self.cents >= 0)"#,
    ),
    terms::REFERENCES,
    terms::CLARIFICATION,
];

/// Each class and, where the library defines its content, the record field that holds it.
const CLASSES: [(&str, Option<&str>); 9] = [
    ("StateChange", None),
    ("Observation", None),
    ("Inference", None),
    ("Recommendation", None),
    ("Decision", None),
    ("ProposedAction", Some("proposal")),
    ("AdmissibilityOutcome", Some("ruling")),
    ("ExecutionOutcome", Some("outcome")),
    ("Revision", Some("revision")),
];

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut keys = Keys::parse(input, "event", KEYS);
    let product = keys.required::<Path>("product", "has no owner, because it is on no product");
    let class = (keys.required("class", "has no class"))
        .and_then(|word| keys.choose(&word, &CLASSES.map(|(class, _)| (class, class))))
        .unwrap_or_else(|| format_ident!("Observation"));
    let meaning = keys.meaning("what has happened when it is published");
    let name = keys.text("name", "has no name on the wire", names::dotted);
    let (major, minor) = version(&mut keys).unwrap_or_default();

    let content_field = CLASSES
        .iter()
        .find(|(name, _)| class == name)
        .and_then(|c| c.1);
    let content = content_field.and_then(|_| wrapped(&mut keys, input, &class));
    if content_field.is_none() {
        refuse_library_content(&mut keys, input, &class);
    }
    let record = Record::new(
        &mut keys,
        input,
        "event",
        &name,
        &["subject"],
        content_field,
    );
    let (terms, rules) = terms::of_event(&mut keys, &record.names("subject"));
    if keys.has("rule") && (class == "AdmissibilityOutcome" || class == "ExecutionOutcome") {
        let message = "the library makes this event and must be able to publish it; remove `rule`";
        keys.report(syn::Error::new(class.span(), message));
    }
    let methods = match content {
        Some(content) => content_methods(content, &class, &rules),
        None => {
            let (subject, identifiers) = (record.subject(&mut keys), record.identifiers());
            quote! {
                #identifiers

                fn subject(&self) -> ::std::string::String {
                    #subject
                }

                fn broken_rule(&self) -> ::core::option::Option<&'static ::core::primitive::str> {
                    #rules
                    ::core::option::Option::None
                }
            }
        }
    };

    let (ident, data) = (&input.ident, &record.data);
    let (params, args, bounds) = input.generics.split_for_impl();
    let checked = product.as_ref().filter(|_| keys.is_sound());
    let apart = checked.map(|product| proposals_stay_apart(product, &class));
    let own_type = checked.map(|product| provenance::has_a_type_of_its_own(product, &name));
    let wraps = content.map(|content| wraps(ident, content));
    let product = product.map_or(
        quote!(::esp_core::__private::Undeclared),
        Path::into_token_stream,
    );
    let json = quote_spanned! {ident.span()=>
        <<#product as ::esp_core::Product>::Format as ::esp_core::__private::Format<#ident #args>>::JSON
    };
    keys.finish(quote! {
        #data

        #[automatically_derived]
        impl #params ::esp_core::Event for #ident #args #bounds {
            type Product = #product;
            type Class = ::esp_core::class::#class;
            const CONTRACT: ::esp_core::EventContract = ::esp_core::EventContract::declare::<Self>(
                #name,
                ::esp_core::Version::new(#major, #minor),
                #meaning,
                #terms,
            );
            const JSON: ::core::option::Option<::esp_core::__private::JsonCodec<Self>> = #json;

            #methods
        }

        #wraps
        #apart
        #own_type
    })
}

fn version(keys: &mut Keys<'_>) -> Option<(u32, u32)> {
    let text = keys.required::<LitStr>("version", "has no version")?;
    let value = text.value();
    let numbers = value
        .split_once('.')
        .and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    let rule = r#"write the version as "major.minor", such as "1.0""#;
    keys.ok(numbers.ok_or(syn::Error::new(text.span(), rule)))
}

fn newtype_of(input: &DeriveInput) -> Option<&Type> {
    if let syn::Data::Struct(item) = &input.data
        && let Fields::Unnamed(fields) = &item.fields
        && fields.unnamed.len() == 1
    {
        return fields.unnamed.first().map(|field| &field.ty);
    }
    None
}

/// Such an event has no subject either, but to say so would send its author the wrong way.
fn refuse_library_content(keys: &mut Keys<'_>, input: &DeriveInput, class: &Ident) {
    if let Some(Type::Path(inner)) = newtype_of(input)
        && let Some(last) = inner.path.segments.last()
        && !last.arguments.is_empty()
        && let Some((name, Some(_))) = CLASSES.iter().find(|(name, _)| last.ident == name)
    {
        let message = format!("this event wraps `{name}`, so write `class = {name}`");
        keys.report(syn::Error::new(class.span(), message));
    }
}

/// The type inside an event whose content the library defines.
fn wrapped<'a>(keys: &mut Keys<'_>, input: &'a DeriveInput, class: &Ident) -> Option<&'a Type> {
    if let Some(content) = newtype_of(input) {
        return Some(content);
    }
    let about = if class == "Revision" {
        "TheOriginalEvent"
    } else {
        "YourAction"
    };
    keys.lacks(&format!(
        "is of a class whose content the library defines: write `struct {}({class}<{about}>);`",
        input.ident
    ));
    None
}

fn content_methods(content: &Type, class: &Ident, rules: &TokenStream) -> TokenStream {
    // Spanned alike, so that the compiler reports a mismatch once.
    let parts = quote_spanned! {content.span()=>
        <#content as ::esp_core::__private::Content<::esp_core::class::#class, <Self as ::esp_core::Event>::Product>>
    };
    quote! {
        const REVISES: ::core::option::Option<&'static ::esp_core::EventContract> = #parts::REVISES;
        const ACTION: ::core::option::Option<&'static ::esp_core::ActionContract> = #parts::ACTION;
        const IDENTIFIERS: &'static [::esp_core::__private::Check] = #parts::IDENTIFIERS;

        fn subject(&self) -> ::std::string::String {
            ::esp_core::__private::Bindings::subject(::esp_core::Event::bindings(self))
        }

        fn bindings(&self) -> ::core::option::Option<::esp_core::__private::Bindings> {
            ::core::option::Option::Some(#parts::bindings(&self.0))
        }

        fn broken_rule(&self) -> ::core::option::Option<&'static ::core::primitive::str> {
            #rules
            #parts::broken_rule(&self.0)
        }
    }
}

fn wraps(ident: &Ident, content: &Type) -> TokenStream {
    quote! {
        #[automatically_derived]
        impl ::esp_core::Wraps for #ident {
            type Content = #content;

            fn content(&self) -> &#content {
                &self.0
            }

            fn wrap(content: #content) -> Self {
                Self(content)
            }
        }
    }
}

fn proposals_stay_apart(product: &Path, class: &Ident) -> TokenStream {
    let carries = quote!(<#product as ::esp_core::Product>::CONTRACT.carries_proposals());
    let (holds, message) = if class == "ProposedAction" {
        (
            carries,
            "a proposal needs a product of its own: declare one with `proposals` in its `#[product(..)]`",
        )
    } else {
        (
            quote!(!#carries),
            "a product with `proposals` carries nothing else: put this event on another product",
        )
    };
    quote_spanned!(product.span()=> const _: () = ::core::assert!(#holds, #message);)
}
