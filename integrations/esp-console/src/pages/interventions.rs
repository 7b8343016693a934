//! Who did what, and why.

use axum::Extension;
use axum::extract::Query;
use esp_outbox::Database;
use maud::html;

use super::After;
use crate::app::By;
use crate::problem::Problem;
use crate::view::View;
use crate::view::parts::{empty, page_after, paged, table};
use crate::view::text::{prose, time, value};

pub(crate) async fn list<Db: Database>(
    Extension(at): By<Db>,
    Query(query): Query<After>,
) -> Result<View, Problem> {
    at.needs_clearance(at.service.unlabelled)?;
    let mut rows = at
        .outbox()
        .latest_interventions(page_after(query.after))
        .await?;
    let more = paged(&mut rows, |last| {
        at.site.with("/interventions", [("after", last.id)])
    });
    let body = html! {
        @if rows.is_empty() {
            (empty("Nobody has stepped in yet.", "Each approval, settlement, redrive and discard will be listed here."))
        } @else {
            (table("Newest first", &["When", "Who", "Did", "Why"], html! {
                @for it in &rows {
                    tr {
                        td { (time(it.done_at)) }
                        td { (value(&it.actor)) }
                        td { (it.operation.replace('-', " ")) small { (prose(&it.target)) } }
                        td { (prose(&it.reason)) }
                    }
                }
            }))
        }
        (more)
    };
    Ok(View::new("Interventions", body)
        .lead("What people and resolvers have done, here or with the esp command."))
}
