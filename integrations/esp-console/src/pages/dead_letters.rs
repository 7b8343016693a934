//! The records that consumers did not handle.

use axum::Extension;
use axum::extract::{Path, Query};
use esp_core::Reason;
use esp_outbox::{Database, DeadLetter, DeadLetterFilter, Page};
use maud::{Markup, html};

use super::remedies::{Selection, for_all, for_one};
use crate::app::{By, Visit};
use crate::problem::Problem;
use crate::view::View;
use crate::view::parts::{COUNT_TO, ROWS, empty, page_after, page_at, paged, table};
use crate::view::record::header;
use crate::view::text::{brief, prose, time, up_to, value, when};

fn cause(letter: &DeadLetter) -> Markup {
    let reason = letter.refusal.reason();
    html! { span.badge.(if letter.waiting { "plain" } else { "bad" }) { (reason) } @if letter.waiting && reason != Reason::Held { small { "Redriven" } } }
}

fn link<Db: Database>(at: &Visit<Db>, letter: &DeadLetter) -> Markup {
    html! { a href=(at.site.to(format!("/dead-letters/{}", letter.id))) { (letter.id) } }
}

pub(crate) async fn list<Db: Database>(
    Extension(at): By<Db>,
    Query(selection): Query<Selection>,
) -> Result<View, Problem> {
    let (filter, to) = (selection.letters()?, |it: Selection| {
        at.site.with("/dead-letters", it)
    });
    let groups = at
        .outbox()
        .dead_letter_groups(&filter, COUNT_TO as usize)
        .await?;
    let mut rows = at
        .outbox()
        .find_dead_letters(&filter, page_after(selection.after))
        .await?;
    let more = paged(&mut rows, |last| {
        to(Selection {
            after: Some(last.letter.id),
            ..selection.clone()
        })
    });
    let all = Selection {
        after: None,
        ..selection
    };
    let body = html! {
        (for_all(&at, &all, groups.iter().any(|it| it.reason != Reason::Held)))
        @if groups.is_empty() {
            (empty("No dead letter matches.", "A record that a consumer cannot handle waits here, with the later events of its subject."))
        } @else {
            (table("By cause", &["Consumer", "Cause", "Type", "Count", "Oldest"], html! {
                @for it in &groups {
                    @let (consumer, reason, event_type) = (Some(it.consumer.clone()), Some(it.reason.to_string()), Some(it.event_type.clone()));
                    tr {
                        td { a href=(to(Selection { consumer: consumer.clone(), ..all.clone() })) { (value(&it.consumer)) } }
                        td { a href=(to(Selection { reason: reason.clone(), ..all.clone() })) { (it.reason) } @if it.reason == Reason::Held { small { "Sound, and waiting its turn" } } }
                        td { a href=(to(Selection { event_type: event_type.clone(), ..all.clone() })) { @if it.event_type.is_empty() { "not known" } @else { (value(&it.event_type)) } } }
                        td { a href=(to(Selection { consumer, reason, event_type, ..all.clone() })) { (up_to(it.count, COUNT_TO)) } }
                        td { (when(it.oldest)) }
                    }
                }
            }))
            (table("Oldest first", &["Id", "Subject", "Cause", "Detail", "Held behind", "Stored"], html! {
                @for found in &rows {
                    @let (it, data) = (&found.letter, at.classification_of(&found.letter.record));
                    tr {
                        td { (link(&at, it)) }
                        td { (at.if_cleared(data, brief(it.subject.as_deref().unwrap_or("none")))) small { (value(&found.consumer)) } }
                        td { (cause(it)) }
                        td { (at.if_cleared(data, brief(it.refusal.detail()))) }
                        td { (up_to(found.held_behind, 100)) }
                        td { (when(it.stored_at)) }
                    }
                }
            }))
            (more)
        }
    };
    Ok(View::new("Dead letters", body)
        .lead("Records that a consumer did not handle. Mend the cause, and then redrive them."))
}

pub(crate) async fn show<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
) -> Result<View, Problem> {
    let found = at
        .outbox()
        .find_dead_letters(&DeadLetterFilter::default(), page_at(id))
        .await?
        .pop();
    let found = found
        .filter(|it| it.letter.id == id)
        .ok_or_else(|| Problem::absent("dead letter"))?;
    let (it, data) = (&found.letter, at.classification_of(&found.letter.record));
    let behind = at
        .outbox()
        .dead_letters_behind(&found, Page::first(ROWS))
        .await?;
    let body = html! {
        div.columns {
            div { (at.decoded(&it.record).await?) }
            div {
                section.card {
                    h2 { "Why it is here " (cause(it)) }
                    p { (at.if_cleared(data, prose(it.refusal.detail()))) }
                    dl.facts {
                        div { dt { "Consumer" } dd { (value(&found.consumer)) } }
                        div { dt { "Record" } dd { (value(it.record.topic())) small { "Partition " (it.position.partition()) ", offset " (it.position.offset()) } } }
                        div { dt { "Stored" } dd { (time(it.stored_at)) } }
                    }
                }
                @if it.waiting { p.notice { "It will run by itself when its turn comes, if its consumer is running." } }
                @else { (for_one(&at, Selection::default(), id).await?) }
            }
        }
        @if !behind.is_empty() {
            (table(&format!("Held behind it: {}", up_to(found.held_behind, 100)), &["Id", "Type", "Cause", "Stored"], html! {
                @for it in &behind { tr { td { (link(&at, it)) } td { (brief(header(&it.record, "ce_type").unwrap_or_default())) } td { (cause(it)) } td { (when(it.stored_at)) } } }
            }))
        }
    };
    Ok(View::new(format!("Dead letter {id}"), body))
}
