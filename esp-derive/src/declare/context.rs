//! `#[derive(Context)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::DeriveInput;

use super::keys::{Form, Key, Keys};
use super::names;

const KEYS: &[Key] = &[
    Key("name", Form::Text, r#"name = "order-management""#),
    Key("team", Form::Text, r#"team = "Orders""#),
    Key("contact", Form::Text, r#"contact = "orders@example.com""#),
];

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut keys = Keys::parse(input, "context", KEYS);
    let name = keys.text("name", "has no name on the wire", names::plain);
    let team = keys.text("team", "has no team that answers for it", names::not_blank);
    let contact = keys.text("contact", "has no contact", names::not_blank);

    let ident = &input.ident;
    let (params, args, bounds) = input.generics.split_for_impl();
    keys.finish(quote! {
        #[automatically_derived]
        impl #params ::esp_core::Context for #ident #args #bounds {
            const CONTRACT: ::esp_core::ContextContract =
                ::esp_core::ContextContract::declare(#name, #team, #contact);
        }
    })
}
