//! A product's page.

use std::fmt::Display;

use esp_core::{Authority, Error};
use maud::{Markup, Render, html};

use super::glossary;
use super::page::{INDEX, Page, UP, badges, listed, path_of, product_link, reference};
use crate::estate::{Estate, Stream};
use crate::model::{Event, Format};
use crate::render::shape::Shape;

pub(super) fn page(estate: &Estate<'_>, stream: &Stream<'_>) -> Result<Page, Error> {
    let product = stream.product;
    let events = stream
        .newest_events()
        .map(event)
        .collect::<Result<Vec<_>, _>>()?;
    let body = html! {
        nav { a href={ (UP) (INDEX) } { "Event products" } " / " (stream.owner.name) }
        h1 { (product.name) }
        p { (badges(product)) }
        @if let Some(notice) = &product.deprecated {
            aside {
                strong { "Deprecated. " }
                @if let Some(sunset) = product.sunset { "It takes no events from " (sunset) ". " }
                span.declared { (notice) }
            }
        }
        p.declared { (product.meaning) }
        (terms(stream))
        h2 { "Lineage" }
        (lineage(estate, stream))
        h2 { "Consumers" }
        (consumers(estate, stream))
        h2 { "Events" }
        @for event in &events { (event) }
    };
    Ok(Page::new(path_of(stream), &product.name, &body))
}

fn fact(label: &str, value: impl Render) -> Markup {
    html! { dt { (label) } dd.declared { (value) } }
}

fn optional(label: &str, value: Option<impl Display>) -> Markup {
    html! { @if let Some(value) = value { (fact(label, value.to_string())) } }
}

fn each(label: &str, values: impl IntoIterator<Item = impl Render>) -> Markup {
    let values: Vec<_> = values.into_iter().collect();
    html! {
        @if !values.is_empty() { (fact(label, html! { @for value in &values { div { (value) } } })) }
    }
}

fn terms(stream: &Stream<'_>) -> Markup {
    let (owner, product) = (stream.owner, stream.product);
    let format = match product.format {
        Format::Avro => "Avro",
        Format::Json => "JSON",
    };
    let signed = if product.signed {
        "every event"
    } else {
        "only proposals, retractions and rulings"
    };
    html! {
        dl {
            (optional("Clarification", product.clarification.as_ref()))
            (optional("Guidance", product.guidance.as_ref()))
            (each("References", product.references.iter().map(|it| reference(it))))
            (fact("Owner", format!("{} ({})", owner.name, owner.team)))
            (fact("Contact", reference(&owner.contact)))
            (fact("Published by", listed(stream.services(), "")))
            (fact("Topic", html! { code { (product.topic) } }))
            (fact("Source", html! { code { (stream.source) } }))
            (fact("Authority", product.authority.as_str()))
            (fact("Ordered by", &product.ordered_by))
            (fact("Partitions", product.partitions.get()))
            (fact("Retention", product.retention.to_string()))
            (fact("Format", format))
            (fact("Compatibility", product.compatibility.as_str()))
            (fact("Signed", signed))
            (fact("Classification", product.classification.as_str()))
            (fact("Purposes", listed(&product.purposes, "any")))
            (fact("Other readers", listed(&product.readers, "any context")))
            (fact("Replay", listed(&product.replay, "none")))
            (optional("Longest lag", product.max_lag))
            (optional("Availability", product.availability))
        }
    }
}

fn lineage(estate: &Estate<'_>, stream: &Stream<'_>) -> Markup {
    let (product, all) = (stream.product, estate.streams.values());
    let downstream: Vec<_> = all
        .filter(|it| it.product.upstream().contains(stream.source.as_str()))
        .collect();
    let link = |source: &str| product_link(estate, source, UP);
    let sources = (product.source_events().iter())
        .map(|event| html! { (link(&event.source)) ": " code { (event.name) } });
    let topics = product
        .translated_from
        .iter()
        .map(|topic| html! { code { (topic) } });
    html! {
        @if product.implied_authority() == Authority::Authoritative && downstream.is_empty() {
            p.quiet { "It is derived from nothing, and nothing in these catalogs is derived from it." }
        } @else {
            dl {
                (each("Derived from", sources))
                @if let Some(derivation) = &product.derivation {
                    (fact("Transformation", &derivation.transformation))
                    (fact("Processing version", &derivation.processing_version))
                    (fact("Quality", &derivation.quality))
                    @if product.grants().is_empty() { (fact("Authoritative for", "no purpose")) }
                    (each("Authoritative for", product.grants().iter().map(ToString::to_string)))
                }
                (each("Translated from", topics))
                (each("Feeds", downstream.iter().map(|it| link(&it.source))))
            }
        }
    }
}

fn consumers(estate: &Estate<'_>, stream: &Stream<'_>) -> Markup {
    let readers: Vec<_> = estate.readers_of(&stream.source).collect();
    if readers.is_empty() {
        return html! { p.quiet { "None in these catalogs." } };
    }
    html! {
        table {
            thead { tr { th { "Consumer" } th { "Team" } th { "Purpose" } th.wide { "Reads" } } }
            tbody {
                @for reader in readers {
                    @let consumer = reader.consumer;
                    tr {
                        td { (consumer.name) br; span.quiet { (reader.service) } }
                        td { (reader.context.team) br; span.quiet { (reference(&reader.context.contact)) } }
                        td {
                            (consumer.purpose.as_deref().unwrap_or("none declared"))
                            @if consumer.authoritative_only { br; span.quiet { "authoritative events only" } }
                        }
                        td {
                            @if consumer.reads_whole(&stream.source) { div { "Every event" } }
                            @for read in consumer.reads.iter().filter(|it| it.source == stream.source) {
                                div { code { (read.name) } " " (read.version) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn event(event: &Event) -> Result<Markup, Error> {
    let revises = event
        .revises
        .as_ref()
        .map(|it| format!("{}, major {}", it.name, it.major));
    let shape = Shape::of(&event.schema);
    Ok(html! {
        section id={ (event.name) "-v" (event.version.major()) } {
            h3 { (event.name) " " span.quiet { (event.version) } " " span.badge { (event.class) } }
            p.declared { (event.meaning) }
            dl {
                (optional("Clarification", event.clarification.as_ref()))
                (each("References", event.references.iter().map(|it| reference(it))))
                (fact("Key", html! { code { (event.key) } }))
                (each("Quality rules", &event.rules))
                (optional("Revises", revises))
                @if let Some(action) = &event.action {
                    @let executor = &action.executor;
                    (fact("Action", html! { code { (action.name) } br; (action.meaning) }))
                    (fact("Executor", format!("{} ({}, {})", executor.name, executor.team, executor.contact)))
                    (fact("Business key", listed(&action.key, "")))
                }
                (each("Earlier minors", event.earlier.iter().map(|it| it.version.to_string())))
            }
            (glossary::table(&shape))
        }
    })
}
