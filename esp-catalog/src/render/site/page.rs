//! What every page has, and the pieces that several use.

use std::fmt::Display;

use esp_core::Authority;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::estate::{Estate, Stream};
use crate::model::Product;
use crate::render::text::is_web_address;

pub(super) const INDEX: &str = "index.html";
pub(super) const PRODUCTS: &str = "products";
/// From a product's page to the top of the site.
pub(super) const UP: &str = "../../";

pub(super) struct Page {
    /// From the top of the site.
    pub(super) path: String,
    pub(super) html: String,
}

impl Page {
    pub(super) fn new(path: String, title: &str, body: &Markup) -> Self {
        let html = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    (signature(&path))
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body { main { (body) } }
            }
        };
        Self {
            path,
            html: html.into_string() + "\n",
        }
    }
}

/// Marks a file as ours. It holds the path, so that a copy under another name is not ours.
pub(super) fn signature(path: &str) -> Markup {
    html! { meta name="generator" content={ "esp docs: " (path) }; }
}

/// A name is safe in a path and in a URL as it is.
pub(super) fn path_of(stream: &Stream<'_>) -> String {
    format!(
        "{PRODUCTS}/{}/{}.html",
        stream.owner.name, stream.product.name
    )
}

/// A link to a product, or its source if no catalog lists it.
pub(super) fn product_link(estate: &Estate<'_>, source: &str, up: &str) -> Markup {
    html! {
        @match estate.streams.get(source) {
            Some(stream) => { a href={ (up) (path_of(stream)) } { (stream.product.name) } }
            None => { code { (source) } " " span.quiet { "(not in these catalogs)" } }
        }
    }
}

pub(super) fn reference(text: &str) -> Markup {
    html! {
        @if is_web_address(text) { a href=(text) rel="noreferrer" { (text) } } @else { (text) }
    }
}

pub(super) fn badges(product: &Product) -> Markup {
    html! {
        span.badge.(product.classification) { (product.classification) }
        @if product.authority != Authority::Authoritative { " " span.badge { (product.authority) } }
        @if product.deprecated.is_some() { " " span.badge.deprecated { "deprecated" } }
    }
}

/// The items with commas between them, or `otherwise` if there are none.
pub(super) fn listed(items: impl IntoIterator<Item = impl Display>, otherwise: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        otherwise.into()
    } else {
        items.join(", ")
    }
}
