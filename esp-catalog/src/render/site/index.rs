//! The first page.

use maud::{Markup, html};

use super::graph;
use super::page::{INDEX, Page, badges, path_of, product_link};
use crate::estate::Estate;

const TITLE: &str = "Event products";

pub(super) fn page(estate: &Estate<'_>) -> Page {
    let body = html! {
        h1 { (TITLE) }
        (graph::figure(estate))
        h2 { "Products" }
        @if estate.streams.is_empty() { p.quiet { "None." } } @else { (products(estate)) }
        h2 { "Consumers" }
        @if estate.readers.is_empty() { p.quiet { "None." } } @else { (consumers(estate)) }
    };
    Page::new(INDEX.into(), TITLE, &body)
}

fn products(estate: &Estate<'_>) -> Markup {
    html! {
        table {
            thead { tr { th { "Product" } th { "Owner" } th.wide { "Meaning" } } }
            tbody {
                @for stream in estate.streams.values() {
                    @let product = stream.product;
                    tr {
                        td { a href=(path_of(stream)) { (product.name) } br; (badges(product)) }
                        td { (stream.owner.name) br; span.quiet { (stream.owner.team) } }
                        td { (product.meaning.split("\n\n").next().unwrap_or_default()) }
                    }
                }
            }
        }
    }
}

fn consumers(estate: &Estate<'_>) -> Markup {
    html! {
        table {
            thead { tr { th { "Consumer" } th { "Service" } th { "Purpose" } th.wide { "Reads" } } }
            tbody {
                @for (number, reader) in estate.readers.iter().enumerate() {
                    @let consumer = reader.consumer;
                    tr id={ "consumer-" (number) } {
                        td { (consumer.name) }
                        td { (reader.service) br; span.quiet { (reader.context.name) } }
                        td {
                            (consumer.purpose.as_deref().unwrap_or("none declared")) br;
                            span.quiet { "cleared for " (consumer.clearance) }
                            @if consumer.authoritative_only { br; span.quiet { "authoritative events only" } }
                        }
                        td {
                            @for source in reader.consumer.sources() { div { (product_link(estate, source, "")) } }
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
