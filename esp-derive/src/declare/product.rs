//! `#[derive(Product)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{DeriveInput, Ident, LitStr, Path};

use super::keys::{Form, Key, Keys};
use super::{names, provenance, terms};

const KEYS: &[Key] = &[
    Key("owner", Form::Type, "owner = YourContext"),
    Key("topic", Form::Text, r#"topic = "orders.lifecycle""#),
    Key("name", Form::Text, r#"name = "order-lifecycle""#),
    Key("ordered_by", Form::Text, r#"ordered_by = "order""#),
    Key("retention", Form::Text, r#"retention = "30d""#),
    Key("classification", Form::Word, "classification = internal"),
    Key(
        "purposes",
        Form::List,
        r#"purposes("fulfilment", "billing")"#,
    ),
    Key("format", Form::Word, "format = json"),
    Key("compatibility", Form::Word, "compatibility = backward"),
    Key("replay", Form::List, r#"replay("rebuild", "simulation")"#),
    Key("signed", Form::Flag, "signed"),
    Key("proposals", Form::Flag, "proposals"),
    Key("partitions", Form::Number, "partitions = 12"),
    Key("readers", Form::List, r#"readers("billing", "fulfilment")"#),
    Key("derived_from", Form::Types, "derived_from(SomeEvent)"),
    Key(
        "transformation",
        Form::Text,
        r#"transformation = "Sums each day's orders.""#,
    ),
    Key(
        "processing_version",
        Form::Text,
        r#"processing_version = "1""#,
    ),
    Key(
        "quality",
        Form::Text,
        r#"quality = "Orders that arrive a day late are left out.""#,
    ),
    Key(
        "authoritative_for",
        Form::Grant,
        r#"authoritative_for("reporting", granted_by = "Finance")"#,
    ),
    Key(
        "translated_from",
        Form::List,
        r#"translated_from("legacy.orders")"#,
    ),
    Key("max_lag", Form::Text, r#"max_lag = "5s""#),
    Key("availability", Form::Text, r#"availability = "99.9%""#),
    Key(
        "guidance",
        Form::Text,
        r#"guidance = "Expect a burst at midnight.""#,
    ),
    terms::REFERENCES,
    terms::CLARIFICATION,
    Key(
        "deprecated",
        Form::Text,
        r#"deprecated = "Use orders.steps.""#,
    ),
    Key("sunset", Form::Text, r#"sunset = "2030-06-30""#),
    Key("consume_only", Form::Flag, "consume_only"),
];

const CLASSIFICATIONS: &[(&str, &str)] = &[
    ("public", "Public"),
    ("internal", "Internal"),
    ("confidential", "Confidential"),
    ("restricted", "Restricted"),
];

const REPLAY_MODES: &[(&str, &str)] = &[
    ("reconstruction", "Reconstruction"),
    ("analytical", "Analytical"),
    ("rebuild", "Rebuild"),
    ("simulation", "Simulation"),
    ("live", "Live"),
];

const FORMATS: &[(&str, &str)] = &[("avro", "Avro"), ("json", "Json")];

const COMPATIBILITIES: &[(&str, &str)] = &[
    ("backward", "Backward"),
    ("backward_transitive", "BackwardTransitive"),
    ("forward", "Forward"),
    ("forward_transitive", "ForwardTransitive"),
    ("full", "Full"),
    ("full_transitive", "FullTransitive"),
];

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    let mut keys = Keys::parse(input, "product", KEYS);
    let owner = keys.required::<Path>("owner", "has no owner");
    let meaning = keys.meaning("what this stream holds");
    let topic = keys.text("topic", "has no topic", names::plain);
    let name = keys
        .optional("name")
        .and_then(|name| keys.checked(name, names::plain));
    let name = name.as_ref().unwrap_or(&topic);
    let ordered_by = keys.text(
        "ordered_by",
        "does not say what its subjects are",
        names::not_blank,
    );
    let retention = retention(&mut keys);
    let classification = (keys.required("classification", "has no classification"))
        .and_then(|word| keys.choose(&word, CLASSIFICATIONS))
        .unwrap_or_else(|| format_ident!("Restricted"));
    let purposes = keys.texts("purposes", names::not_blank);
    let format = format(&mut keys);
    let compatibility = (keys.optional("compatibility"))
        .and_then(|word| keys.choose(&word, COMPATIBILITIES))
        .map(|level| quote!(.with_compatibility(::esp_core::registry::Compatibility::#level)));
    let replay = keys.has("replay").then(|| {
        let modes = keys.list::<LitStr>("replay").into_iter();
        let modes: Vec<_> = modes
            .filter_map(|mode| keys.look_up(&mode.value(), mode.span(), REPLAY_MODES))
            .collect();
        quote!(.with_replay(&[#(::esp_core::ReplayMode::#modes),*]))
    });
    let signed = keys.has("signed").then(|| quote!(.with_signatures()));
    let proposals = keys.has("proposals").then(|| quote!(.with_proposals()));

    let terms = terms::of_product(&mut keys);

    let admits = admits(input, owner.as_ref()).filter(|_| !keys.has("consume_only"));
    let owner = owner.map_or(
        quote!(::esp_core::__private::Undeclared),
        Path::into_token_stream,
    );
    let ident = &input.ident;
    let classified = provenance::keeps_classification(&keys, ident);
    let (params, args, bounds) = input.generics.split_for_impl();
    keys.finish(quote! {
        #[automatically_derived]
        impl #params ::esp_core::Product for #ident #args #bounds {
            type Owner = #owner;
            type Format = ::esp_core::#format;
            const CONTRACT: ::esp_core::ProductContract =
                ::esp_core::ProductContract::declare::<Self>(
                    #name,
                    #topic,
                    #meaning,
                    #ordered_by,
                    #retention,
                    ::esp_core::Classification::#classification,
                )
                .with_purposes(&[#(#purposes),*])
                .with_terms(#terms)
                #compatibility
                #replay
                #signed
                #proposals;
        }

        #admits
        #classified
    })
}

/// A product with no owner is anybody's, so that publishing to it is not a second error.
fn admits(input: &DeriveInput, owner: Option<&Path>) -> Option<TokenStream> {
    let ident = &input.ident;
    let implementation = match owner {
        Some(owner) => quote!(impl ::esp_core::__private::Admits<#owner> for #ident {}),
        None => quote!(impl<__Context> ::esp_core::__private::Admits<__Context> for #ident {}),
    };
    (input.generics.params.is_empty()).then(|| quote!(#[automatically_derived] #implementation))
}

fn retention(keys: &mut Keys<'_>) -> TokenStream {
    let text = keys.required::<LitStr>("retention", "does not say how long it keeps events");
    if let Some(text) = text.as_ref().filter(|text| text.value() == "compacted") {
        if keys.has("proposals") {
            let message =
                "compaction would drop a proposal that nobody has ruled on; give a duration";
            keys.report(syn::Error::new(text.span(), message));
        }
        return quote!(::esp_core::Retention::Compacted);
    }
    let seconds = text
        .filter(|text| text.value() != "forever")
        .and_then(|text| {
            let seconds = humantime::parse_duration(&text.value()).map(|time| time.as_secs());
            let rule = r#"write a duration such as "30d" or "12h", "forever" or "compacted""#;
            keys.ok(seconds
                .ok()
                .filter(|s| *s > 0)
                .ok_or(syn::Error::new(text.span(), rule)))
        });
    match seconds {
        Some(s) => quote!(::esp_core::Retention::For(::core::time::Duration::from_secs(#s))),
        None => quote!(::esp_core::Retention::Forever),
    }
}

fn format(keys: &mut Keys<'_>) -> Ident {
    let chosen = keys
        .optional("format")
        .and_then(|word| keys.choose(&word, FORMATS));
    match chosen {
        Some(json) if json == "Json" && keys.has("proposals") => {
            let message = "proposals are always in Avro, whose schema shows them to be proposals; remove `format`";
            keys.report(syn::Error::new(json.span(), message));
            format_ident!("Avro")
        }
        chosen => chosen.unwrap_or_else(|| format_ident!("Avro")),
    }
}
