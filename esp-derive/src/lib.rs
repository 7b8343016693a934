//! The derive macros of esp.

mod attrs;
mod data;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Gives a struct or an enum an Avro form, so that it can be a field of an event.
///
/// | On | Keys of `#[data(..)]` |
/// |---|---|
/// | a struct or an enum | `name = "com.acme.Money"` (required, except on a newtype), `alias = ".."` |
/// | a field | `name`, `alias`, `default`, `default = expr`, `sensitive`, `scale = N`, `precision = N` |
/// | a variant | `name`; `default` in a plain enum; `alias` in one that carries data |
///
/// Doc comments become the schema's docs. `docs/data-types.md` has the types and the rules.
#[proc_macro_derive(Data, attributes(data))]
pub fn derive_data(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    data::expand(&input, None)
        .unwrap_or_else(|error| {
            let mut tokens = error.into_compile_error();
            tokens.extend(data::fallback(&input));
            tokens
        })
        .into()
}
