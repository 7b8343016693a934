//! `#[derive(Action)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{DeriveInput, Path};

use super::keys::{Form, Key, Keys};
use super::names;
use super::subject::Record;

const KEYS: &[Key] = &[
    Key("executor", Form::Type, "executor = YourContext"),
    Key("name", Form::Text, r#"name = "com.acme.credit.issue""#),
    Key("record", Form::Text, r#"record = "com.acme.IssueCredit""#),
    Key("aliases", Form::List, r#"aliases("com.acme.GrantCredit")"#),
];

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut keys = Keys::parse(input, "action", KEYS);
    let executor = keys.required::<Path>("executor", "has no owner that executes it");
    let meaning = keys.meaning("what executing it does");
    let name = keys.text("name", "has no name on the wire", names::dotted);
    let record = Record::new(&mut keys, input, "action", &name, &["subject", "key"], None);
    let subject = record.subject(&mut keys);
    let key: Vec<_> = record
        .texts(&mut keys, "key")
        .into_iter()
        .map(|(text, _)| text)
        .collect();
    if key.is_empty() {
        keys.lacks(
            "has no business key: put `#[action(key)]` on the fields that say when two requests are the same action",
        );
    }

    let (subject_field, key_fields) = (record.names("subject"), record.names("key"));
    let executor = executor.map_or(
        quote!(::esp_core::__private::Undeclared),
        Path::into_token_stream,
    );
    let (ident, data, identifiers) = (&input.ident, &record.data, record.identifiers());
    let (params, args, bounds) = input.generics.split_for_impl();
    keys.finish(quote! {
        #data

        #[automatically_derived]
        impl #params ::esp_core::Action for #ident #args #bounds {
            type Executor = #executor;
            const CONTRACT: ::esp_core::ActionContract =
                ::esp_core::ActionContract::declare::<Self>(#name, #meaning, #subject_field, #key_fields);

            #identifiers

            fn subject(&self) -> ::std::string::String {
                #subject
            }

            fn key(&self) -> ::std::string::String {
                ::esp_core::__private::business_key(&[#(#key),*])
            }
        }
    })
}
