//! What is scheduled, and cancelling it.

use axum::extract::{Path, Query};
use axum::{Extension, Form};
use esp_outbox::{Database, Timer};
use maud::html;
use serde::Deserialize;

use super::After;
use crate::app::{By, Visit};
use crate::person::OPERATOR;
use crate::problem::Problem;
use crate::view::parts::{done, empty, page_after, page_at, paged, reason_field, table};
use crate::view::text::{brief, prose, time, value, when};
use crate::view::{View, stamp};

/// What one of the library's own is for.
fn purpose(timer: &Timer) -> Option<&'static str> {
    Some(
        match timer
            .key
            .starts_with("esp:")
            .then(|| timer.kind.split(' ').next())?
        {
            Some("esp:ruler") => "A proposal's deadline",
            Some("esp:resolver") => "A resolver's next run",
            Some("esp:call") => "Another try of a call",
            _ => "One of esp's own",
        },
    )
}

fn stamp_of(timer: &Timer) -> String {
    stamp([&timer.key, &timer.kind, &timer.due_at.to_rfc3339()])
}

pub(crate) async fn list<Db: Database>(
    Extension(at): By<Db>,
    Query(query): Query<After>,
) -> Result<View, Problem> {
    at.needs_clearance(at.service.unlabelled)?;
    let mut rows = at.outbox().timers(page_after(query.after)).await?;
    let more = paged(&mut rows, |last| {
        at.site.with("/timers", [("after", last.id)])
    });
    let body = html! {
        @if rows.is_empty() {
            (empty("Nothing is scheduled.", "Events that the service schedules appear here, and so do proposals' deadlines."))
        } @else {
            (table("In the order in which they were set", &["Timer", "Of", "Due"], html! {
                @for it in &rows {
                    tr {
                        td { a href=(at.site.to(format!("/timers/{}", it.id))) { @match purpose(it) { Some(purpose) => (purpose), None => (brief(&it.key)), } } }
                        td { (brief(&it.kind)) }
                        td { (when(it.due_at)) @if it.failure.is_some() { " " span.badge.bad { "failing" } } }
                    }
                }
            }))
        }
        (more)
    };
    Ok(View::new("Timers", body).lead("What is to be done at a later time."))
}

async fn find<Db: Database>(at: &Visit<Db>, id: i64) -> Result<Option<Timer>, Problem> {
    at.needs_clearance(at.service.unlabelled)?;
    Ok(at
        .outbox()
        .timers(page_at(id))
        .await?
        .pop()
        .filter(|it| it.id == id))
}

pub(crate) async fn show<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
) -> Result<View, Problem> {
    let it = find(&at, id)
        .await?
        .ok_or_else(|| Problem::absent("timer"))?;
    let body = html! {
        section.card.narrow {
            dl.facts {
                div { dt { "Key" } dd { (value(&it.key)) } }
                div { dt { "Of" } dd { (value(&it.kind)) } }
                div { dt { "Due" } dd { (when(it.due_at)) small { (time(it.due_at)) } } }
                @if let Some(why) = &it.failure { div { dt { "Its last try failed" } dd { (prose(why)) } } }
            }
        }
        @if purpose(&it).is_some() {
            p.notice.narrow { "esp needs this timer to bring a proposal to its end, so it cannot be cancelled." }
        } @else if at.person.has(OPERATOR) {
            form.card.narrow method="post" {
                input type="hidden" name="stamp" value=(stamp_of(&it));
                (reason_field("It is recorded under your name. The event will never be published."))
                p.buttons { button.danger { "Cancel this timer" } }
            }
        }
    };
    Ok(View::new(purpose(&it).unwrap_or("A scheduled event"), body))
}

#[derive(Deserialize)]
pub(crate) struct Cancel {
    stamp: String,
    reason: String,
}

pub(crate) async fn cancel<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
    Form(form): Form<Cancel>,
) -> Result<View, Problem> {
    let (by, found) = (at.authorise(&form.reason)?, find(&at, id).await?);
    let timer = found
        .filter(|it| stamp_of(it) == form.stamp)
        .ok_or_else(|| Problem::stale("The timer has fired, or was moved or cancelled."))?;
    at.outbox().cancel_timer_by_hand(&timer, &by).await?;
    Ok(View::new(
        "Cancelled",
        done(
            html! { (value(&timer.key)) " will not fire." },
            (at.site.to("/timers"), "Back to the timers"),
        ),
    ))
}
