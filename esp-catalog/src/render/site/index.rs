//! The first page.

use maud::{Markup, html};

use super::graph;
use super::page::{INDEX, Page, badges, path_of, product_link};
use crate::render::landscape::Landscape;

const TITLE: &str = "Event products";

pub(super) fn page(landscape: &Landscape<'_>) -> Page {
    let body = html! {
        h1 { (TITLE) }
        (graph::figure(landscape))
        h2 { "Products" }
        @if landscape.products.is_empty() { p.quiet { "None." } } @else { (products(landscape)) }
        h2 { "Consumers" }
        @if landscape.readers.is_empty() { p.quiet { "None." } } @else { (consumers(landscape)) }
    };
    Page::new(INDEX.into(), TITLE, &body)
}

fn products(landscape: &Landscape<'_>) -> Markup {
    html! {
        table {
            thead { tr { th { "Product" } th { "Owner" } th.wide { "Meaning" } } }
            tbody {
                @for listing in landscape.products.values() {
                    @let product = listing.product;
                    tr {
                        td { a href=(path_of(listing)) { (product.name) } br; (badges(product)) }
                        td { (listing.owner.name) br; span.quiet { (listing.owner.team) } }
                        td { (product.meaning.split("\n\n").next().unwrap_or_default()) }
                    }
                }
            }
        }
    }
}

fn consumers(landscape: &Landscape<'_>) -> Markup {
    html! {
        table {
            thead { tr { th { "Consumer" } th { "Service" } th { "Purpose" } th.wide { "Reads" } } }
            tbody {
                @for (number, reader) in landscape.readers.iter().enumerate() {
                    @let consumer = reader.consumer;
                    tr id={ "consumer-" (number) } {
                        td { (consumer.name) }
                        td { (reader.service) br; span.quiet { (reader.context.name) } }
                        td {
                            (consumer.purpose.as_deref().unwrap_or("none declared")) br;
                            span.quiet { "cleared for " (consumer.clearance) }
                        }
                        td {
                            @for source in reader.sources() { div { (product_link(landscape, source, "")) } }
                            @for topic in &consumer.foreign_topics {
                                div { code { (topic) } " " span.quiet { "(foreign topic)" } }
                            }
                            @for action in &consumer.executes { div { "Executes " code { (action) } } }
                        }
                    }
                }
            }
        }
    }
}
