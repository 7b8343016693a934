//! The events that the broker refused for good.

use axum::Extension;
use axum::extract::{Path, Query};
use esp_outbox::{Database, Page, Parked};
use maud::{Markup, html};

use super::remedies::{Selection, for_all, for_one};
use crate::app::{By, Visit};
use crate::problem::Problem;
use crate::view::View;
use crate::view::parts::{ROWS, empty, page_after, page_at, paged, table};
use crate::view::record::header;
use crate::view::text::{brief, number, prose, time, value, when};

const MOST_GROUPS: usize = 100;

fn subject<Db: Database>(at: &Visit<Db>, it: &Parked) -> Markup {
    at.if_cleared(
        at.classification_of(&it.record),
        brief(&String::from_utf8_lossy(
            it.record.key().unwrap_or_default(),
        )),
    )
}

pub(crate) async fn list<Db: Database>(
    Extension(at): By<Db>,
    Query(selection): Query<Selection>,
) -> Result<View, Problem> {
    let (selection, to) = (
        Selection {
            parked: Some(true),
            ..selection
        },
        |it: Selection| at.site.with("/parked", it),
    );
    let groups = at.outbox().parked_groups(MOST_GROUPS).await?;
    let mut rows = at
        .outbox()
        .find_parked(&selection.parked(), page_after(selection.after))
        .await?;
    let more = paged(&mut rows, |last| {
        to(Selection {
            after: Some(last.id),
            ..selection.clone()
        })
    });
    let body = html! {
        (for_all(&at, &Selection { after: None, ..selection }, !rows.is_empty()))
        @if !groups.is_empty() {
            (table(if groups.len() < MOST_GROUPS { "By cause" } else { "The hundred most common causes" }, &["Topic", "What the broker said", "Count", "Oldest"], html! {
                @for it in &groups {
                    @let of_topic = Selection { topic: Some(it.topic.clone()), ..Selection::default() };
                    tr {
                        td { a href=(to(of_topic.clone())) { (value(&it.topic)) } }
                        td { a href=(to(Selection { reason: Some(it.reason.clone()), ..of_topic })) { (prose(&it.reason)) } }
                        td { (number(it.count)) }
                        td { (when(it.oldest)) }
                    }
                }
            }))
        }
        @if rows.is_empty() {
            (empty("Nothing is parked here.", "An event that the broker refuses for good waits here, with the later events of its subject."))
        } @else {
            (table("Oldest first", &["Id", "Subject", "Type", "Held behind", "Enqueued"], html! {
                @for it in &rows {
                    tr {
                        td { a href=(at.site.to(format!("/parked/{}", it.id))) { (it.id) } }
                        td { (subject(&at, it)) }
                        td { (brief(header(&it.record, "ce_type").unwrap_or_default())) }
                        td { (number(it.waiting)) }
                        td { (when(it.enqueued_at)) }
                    }
                }
            }))
        }
        (more)
    };
    Ok(View::new("Parked rows", body).lead(
        "Events that the broker refused. Mend the topic or its rights, and then redrive them.",
    ))
}

pub(crate) async fn show<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
) -> Result<View, Problem> {
    let it = at
        .outbox()
        .parked(page_at(id))
        .await?
        .pop()
        .filter(|it| it.id == id)
        .ok_or_else(|| Problem::absent("parked row"))?;
    let behind = at.outbox().parked_behind(&it, Page::first(ROWS)).await?;
    let body = html! {
        div.columns {
            div { (at.decoded(&it.record).await?) }
            div {
                section.card {
                    h2 { "What the broker said" }
                    p { (prose(&it.reason)) }
                    dl.facts {
                        div { dt { "Topic" } dd { (value(it.record.topic())) } }
                        div { dt { "Subject" } dd { (subject(&at, &it)) } }
                        div { dt { "Enqueued" } dd { (time(it.enqueued_at)) } }
                    }
                }
                (for_one(&at, Selection { parked: Some(true), ..Selection::default() }, id).await?)
            }
        }
        @if !behind.is_empty() {
            (table(&format!("Held behind it: {}", number(it.waiting)), &["Id", "Type", "Event"], html! {
                @for (id, record) in &behind { tr { td { (id) } @for name in ["ce_type", "ce_id"] { td { (brief(header(record, name).unwrap_or_default())) } } } }
            }))
        }
    };
    Ok(View::new(format!("Parked row {id}"), body))
}
