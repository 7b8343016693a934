//! What each of an event's fields means.

use maud::{Markup, html};

use super::page::listed;
use crate::render::shape::{Field, Kind, Shape};

/// The event's own fields, then those of each type that it holds.
pub(super) fn table(shape: &Shape) -> Markup {
    html! {
        table {
            thead { tr { th { "Field" } th { "Type" } th.wide { "Meaning" } } }
            @for (position, (name, named)) in shape.reachable(&shape.root).into_iter().enumerate() {
                tbody {
                    @if position > 0 {
                        tr.group {
                            th colspan="2" { code { (name) } }
                            td.declared { (named.doc.as_deref().unwrap_or_default()) }
                        }
                    }
                    @match &named.kind {
                        Kind::Record(fields) => { @for field in fields { (row(field)) } }
                        Kind::Enum { symbols, default } => {
                            tr { td colspan="3" {
                                "One of " (listed(symbols, "no symbols")) "."
                                @if let Some(default) = default { " Any other is read as " (default) "." }
                            } }
                        }
                    }
                }
            }
        }
    }
}

fn row(field: &Field) -> Markup {
    html! {
        tr {
            td {
                code { (field.name) }
                @if field.sensitive { " " span.badge.restricted { "sensitive" } }
            }
            td { (field.ty) }
            td {
                @if let Some(doc) = &field.doc { div.declared { (doc) } }
                @if let Some(unit) = &field.unit { div.quiet { "Unit: " (unit) } }
                @if let Some(default) = &field.default { div.quiet { "Default: " code { (default) } } }
                @if !field.aliases.is_empty() { div.quiet { "Formerly: " (listed(&field.aliases, "")) } }
            }
        }
    }
}
