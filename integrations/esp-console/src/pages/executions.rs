//! Searching the ledger, and running a resolver.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::{Extension, Form};
use esp_outbox::Database;
use esp_outbox::gate::{ExecutionState as State, LedgerFilter};
use maud::html;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::app::By;
use crate::person::OPERATOR;
use crate::problem::Problem;
use crate::view::View;
use crate::view::parts::{done, empty, page_after, paged, reason_field, state, table};
use crate::view::text::{brief, value, when};

const PATIENCE: Duration = Duration::from_secs(10);
const STATES: [State; 8] = [
    State::InDoubt,
    State::Pending,
    State::Running,
    State::Committed,
    State::Failed,
    State::PartiallyCompleted,
    State::Compensated,
    State::Reversed,
];

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Wanted {
    key: String,
    subject: String,
    state: String,
    after: Option<i64>,
}

/// What was typed or pasted into a search field.
pub(super) fn typed(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|it| !it.is_empty())
}

pub(crate) async fn list<Db: Database>(
    Extension(at): By<Db>,
    Query(wanted): Query<Wanted>,
) -> Result<View, Problem> {
    let states = typed(&wanted.state)
        .map(|it| State::from_label(it).ok_or_else(|| Problem::invalid("There is no such state.")))
        .transpose()?;
    let search = typed(&wanted.key).into_iter().fold(
        LedgerFilter::default().newest_first().states(states),
        LedgerFilter::key,
    );
    let search = typed(&wanted.subject)
        .into_iter()
        .fold(search, LedgerFilter::subject);
    let mut found = at
        .outbox()
        .ledger(&search, page_after(wanted.after))
        .await?;
    // That a search finds it would say what is hidden.
    let is_by_id = typed(&wanted.key).or(typed(&wanted.subject)).is_some();
    found.retain(|it| !is_by_id || at.person.may_see(it.classification()));
    let more = paged(&mut found, |last| {
        at.site.with(
            "/executions",
            Wanted {
                after: Some(last.id),
                ..wanted.clone()
            },
        )
    });
    let mut rows = Vec::new();
    for execution in found {
        let admitted = match at.gate(&execution.action) {
            // The ledger is worth seeing while the registry is down.
            Some(gate) => gate.admitted(&execution).await.ok().flatten(),
            None => None,
        };
        rows.push((execution, admitted));
    }
    let resolvers = Vec::from_iter(
        at.service
            .gates
            .iter()
            .filter(|it| it.has_resolver() && at.person.has(OPERATOR)),
    );
    let body = html! {
        form.search role="search" action=(at.site.to("/executions")) {
            label.field { span { "Business key" } input name="key" value=(wanted.key); }
            label.field { span { "Subject" } input name="subject" value=(wanted.subject); }
            label.field {
                span { "State" }
                select name="state" {
                    option value="" { "any" }
                    @for it in STATES { option value=(it) selected[states == Some(it)] { (it.as_str().replace('-', " ")) } }
                }
            }
            button.primary { "Search" }
        }
        @if rows.is_empty() {
            (empty("No execution matches.", "A key or a subject must be whole and exact. What the gate turned away is under Denials."))
        } @else {
            (table("Newest first", &["Business key", "State", "Action", "Started"], html! {
                @for (it, admitted) in &rows {
                    tr {
                        td { (at.if_cleared(it.classification(), html! { a href=(at.site.to(format!("/executions/{}", it.id))) { (brief(&it.business_key)) } })) }
                        td { (state(it.state)) }
                        td {
                            small { (value(&it.action)) }
                            @if let Some(admitted) = admitted.as_ref().filter(|_| at.person.may_see(it.classification())) { (admitted.proposal.summary()) }
                        }
                        td { (when(it.started_at)) }
                    }
                }
            }))
        }
        (more)
        @if !resolvers.is_empty() {
            details.card {
                summary { "Run a resolver now" }
                form method="post" action=(at.site.to("/executions/resolver")) {
                    p { "It asks the other system about each call that is pending or in doubt, and settles those that it knows. It never calls again." }
                    (reason_field("It is recorded under your name."))
                    p.buttons { @for gate in resolvers { button name="gate" value=(gate.action()) { "Resolve " (gate.action()) } } }
                }
            }
        }
    };
    Ok(View::new("Executions", body).lead("What this service's gates have let through."))
}

#[derive(Deserialize)]
pub(crate) struct Resolve {
    gate: String,
    reason: String,
}

pub(crate) async fn resolve<Db: Database>(
    Extension(at): By<Db>,
    Form(form): Form<Resolve>,
) -> Result<View, Problem> {
    let by = at.authorise(&form.reason)?;
    at.needs_clearance(at.service.unlabelled)?;
    let index = at
        .service
        .gates
        .iter()
        .position(|it| it.action() == form.gate && it.has_resolver())
        .ok_or_else(|| Problem::absent("resolver"))?;
    let only_one = Arc::clone(&at.resolving)
        .try_lock_owned()
        .map_err(|_| Problem::stale("A resolver is running already."))?;
    // The other system may be slow, so it goes on after the request.
    let app = Arc::clone(&at.app);
    let running = tokio::spawn(async move {
        let _only_one = only_one;
        app.service.gates[index]
            .run_resolver(&by)
            .await
            .inspect_err(|error| tracing::error!("a resolver's run has stopped: {error:#}"))
    });
    let (title, what) = match timeout(PATIENCE, running).await {
        Ok(ran) => {
            let settled = ran.map_err(|_| Problem::unavailable())??;
            (
                "The resolver has run",
                html! { "It has settled " (settled) ". It leaves a call whose deadline has not passed, or of which it can learn nothing." },
            )
        }
        Err(_) => (
            "The resolver is still running",
            html! { "The other system is slow. What it settles will be among the interventions." },
        ),
    };
    Ok(View::new(
        title,
        done(
            what,
            (
                at.site.to("/executions?state=in-doubt"),
                "See what is still in doubt",
            ),
        ),
    ))
}
