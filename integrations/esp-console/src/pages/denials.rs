//! What the gates have turned away.

use axum::Extension;
use axum::extract::Query;
use esp_outbox::Database;
use esp_outbox::gate::LedgerFilter;
use maud::html;
use serde::Deserialize;

use super::executions::typed;
use crate::app::By;
use crate::problem::Problem;
use crate::view::View;
use crate::view::parts::{empty, page_after, paged, table};
use crate::view::text::{brief, prose, value, when};

#[derive(Deserialize)]
pub(crate) struct Wanted {
    #[serde(default)]
    key: String,
    after: Option<i64>,
}

pub(crate) async fn list<Db: Database>(
    Extension(at): By<Db>,
    Query(wanted): Query<Wanted>,
) -> Result<View, Problem> {
    at.needs_clearance(at.service.unlabelled)?;
    let search = typed(&wanted.key)
        .into_iter()
        .fold(LedgerFilter::default().newest_first(), LedgerFilter::key);
    let mut rows = at
        .outbox()
        .denials(&search, page_after(wanted.after))
        .await?;
    let more = paged(&mut rows, |last| {
        at.site.with(
            "/denials",
            [("key", &wanted.key), ("after", &last.id.to_string())],
        )
    });
    let body = html! {
        form.search role="search" action=(at.site.to("/denials")) {
            label.field { span { "Business key" } input name="key" value=(wanted.key); }
            button.primary { "Search" }
        }
        @if rows.is_empty() {
            (empty("No denial matches.", "A key must be whole and exact. What went through is under Executions."))
        } @else {
            (table("Newest first", &["Business key", "Denial", "Why", "When"], html! {
                @for it in &rows {
                    tr {
                        td {
                            @match &it.proposal {
                                Some(proposal) => a href=(at.site.with("/trace", [("id", proposal.id())])) { (brief(it.business_key.as_deref().unwrap_or(proposal.id()))) },
                                None => span.quiet { "not verified" },
                            }
                            small { (value(&it.action)) }
                        }
                        td { span.badge.(if it.denial.needs_a_person() { "bad" } else { "plain" }) { (it.denial) } @if it.denial.needs_a_person() { small { "Needs a look" } } }
                        td { (prose(&it.detail)) }
                        td { (when(it.attempted_at)) }
                    }
                }
            }))
        }
        (more)
    };
    Ok(View::new("Denials", body).lead("What was put before a gate, and got no permit."))
}
