//! What each of an event's fields means.

use esp_avro::__private::{Field, Node};
use maud::{Markup, html};

use super::page::listed;
use crate::render::shape::Shape;

/// The event's own fields, then those of each type that it holds.
pub(super) fn table(shape: &Shape) -> Markup {
    html! {
        table {
            thead { tr { th { "Field" } th { "Type" } th.wide { "Meaning" } } }
            @for (position, (name, ty)) in shape.reachable(shape.root).into_iter().enumerate() {
                tbody {
                    @if position > 0 {
                        tr.group {
                            th colspan="2" { code { (name) } }
                            td.declared { (shape.doc(ty).unwrap_or_default()) }
                        }
                    }
                    @for field in shape.fields_of(name) { (row(field, shape)) }
                    @if let Node::Enum(choice) = &shape[ty] {
                        tr { td colspan="3" {
                            "One of " (listed(&choice.symbols, "no symbols")) "."
                            @if let Some(default) = choice.default_symbol() { " Any other is read as " (default) "." }
                        } }
                    }
                }
            }
        }
    }
}

fn row(field: &Field, shape: &Shape) -> Markup {
    html! {
        tr {
            td {
                code { (field.name) }
                @if field.sensitive { " " span.badge.restricted { "sensitive" } }
                @if field.person.is_some() { " " span.badge.restricted { "personal" } }
            }
            td { (shape.describe(field.node)) }
            td {
                @if let Some(doc) = &field.doc { div.declared { (doc) } }
                @if let Some(person) = &field.person { div.quiet { "Erased with the person in " code { (person) } } }
                @if let Some(unit) = &field.unit { div.quiet { "Unit: " (unit) } }
                @if let Some(default) = &field.default { div.quiet { "Default: " code { (default) } } }
                @if !field.aliases.is_empty() { div.quiet { "Formerly: " (listed(&field.aliases, "")) } }
            }
        }
    }
}
