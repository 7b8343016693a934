//! One execution, and settling it.

use axum::extract::Path;
use axum::{Extension, Form};
use chrono::Utc;
use esp_core::ErrorKind;
use esp_outbox::Database;
use esp_outbox::gate::{Execution, ExecutionState as State, LedgerFilter, Outcome};
use maud::{Markup, html};
use serde::Deserialize;

use crate::app::{By, Visit};
use crate::person::OPERATOR;
use crate::problem::Problem;
use crate::view::parts::{done, empty, page_at, reason_field, state, titled};
use crate::view::text::{prose, time, value, when};
use crate::view::{View, stamp};

type Ending = (State, &'static str, fn(String) -> Outcome);

const ENDINGS: [Ending; 5] = [
    (
        State::Committed,
        "It took effect in full.",
        Outcome::committed,
    ),
    (
        State::Failed,
        "It had no effect, and can no longer have one. This frees its business key, so it can be paid again.",
        Outcome::failed,
    ),
    (
        State::PartiallyCompleted,
        "Some of it took effect.",
        Outcome::partially_completed,
    ),
    (
        State::Compensated,
        "It took effect, and another action has made up for that.",
        Outcome::compensated,
    ),
    (
        State::Reversed,
        "It took effect, and was undone.",
        Outcome::reversed,
    ),
];

async fn find<Db: Database>(at: &Visit<Db>, id: i64) -> Result<Execution, Problem> {
    let found = at
        .outbox()
        .ledger(&LedgerFilter::default(), page_at(id))
        .await?
        .pop();
    let found = found
        .filter(|it| it.id == id)
        .ok_or_else(|| Problem::absent("execution"))?;
    at.needs_clearance(found.classification()).map(|()| found)
}

fn stamp_of(it: &Execution) -> String {
    stamp([
        it.ruling.source(),
        it.ruling.id(),
        &it.started_at.to_rfc3339(),
        it.state.as_str(),
    ])
}

pub(crate) async fn show<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
) -> Result<View, Problem> {
    let it = find(&at, id).await?;
    let admitted = match at.gate(&it.action) {
        Some(gate) => gate.admitted(&it).await?,
        None => None,
    };
    let body = html! {
        div.columns {
            div {
                @match &admitted {
                    Some(admitted) => { (admitted.proposal.action()) (admitted.proposal.claim()) }
                    None => section.card { (empty("Its action cannot be shown.", "Its gate is not in this console, or the ledger lacks its ruling, as after a restore. Try its trace.")) },
                }
            }
            div {
                section.card {
                    h2 { "The execution " (state(it.state)) }
                    dl.facts {
                        div { dt { "Business key" } dd { (value(&it.business_key)) } }
                        div { dt { "Subject" } dd { (value(&it.subject)) } }
                        @if !it.detail.is_empty() { div { dt { "Last said" } dd { (prose(&it.detail)) } } }
                        div { dt { "Idempotency key" small { "What the other system knows it by" } } dd { (value(&it.idempotency_key)) } }
                        @if it.try_key != it.idempotency_key { div { dt { "Key of this try" } dd { (value(&it.try_key)) } } }
                        div { dt { "Started" } dd { (time(it.started_at)) } }
                        @if let Some(by) = &it.settled_by { div { dt { "Settled by" } dd { (value(by)) } } }
                    }
                    p { a href=(at.site.with("/trace", [("id", it.proposal.id())])) { "Trace this proposal" } }
                }
                @if at.gate(&it.action).is_some() { (settling(&at, &it)) }
            }
        }
    };
    Ok(View::new(titled("Execution of", &it.business_key), body))
}

fn settling<Db: Database>(at: &Visit<Db>, it: &Execution) -> Markup {
    let endings = Vec::from_iter(
        ENDINGS
            .iter()
            .filter(|ending| it.state.may_become(ending.0)),
    );
    let is_open = matches!(it.state, State::InDoubt | State::Pending);
    html! {
        @if it.state == State::InDoubt && it.deadline > Utc::now() {
            p.notice { "The call may still arrive, so it can be settled only after its deadline, " (when(it.deadline)) ". Reload this page then." }
        } @else if !at.person.has(OPERATOR) {
            @if is_open { p.notice { "An operator can settle it." } }
        } @else if !endings.is_empty() {
            details.card open[is_open] {
                summary { @if is_open { "Settle it" } @else { "Record a later outcome" } }
                form method="post" {
                    input type="hidden" name="stamp" value=(stamp_of(it));
                    fieldset {
                        legend { "Look it up in the other system first. What happened there?" }
                        @for (to, meaning, _) in endings {
                            label.check { input type="radio" name="outcome" value=(to) required; span { (state(*to)) small { (meaning) } } }
                        }
                    }
                    (reason_field("It is published with the outcome, so keep sensitive values out of it."))
                    p.buttons { button.primary { "Settle" } }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Settlement {
    stamp: String,
    outcome: State,
    reason: String,
}

pub(crate) async fn settle<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
    Form(form): Form<Settlement>,
) -> Result<View, Problem> {
    let (by, it) = (at.authorise(&form.reason)?, find(&at, id).await?);
    let overtaken = |it: Execution| {
        let by = it
            .settled_by
            .map(|by| format!(", as {by} settled it"))
            .unwrap_or_default();
        Problem::stale(format!("It is {} by now{by}.", it.state))
    };
    if form.stamp != stamp_of(&it) {
        return Err(overtaken(it));
    }
    let (gate, ending) = at
        .gate(&it.action)
        .zip(ENDINGS.iter().find(|it| it.0 == form.outcome))
        .ok_or_else(|| Problem::invalid("This console cannot settle it so."))?;
    let settled = match gate
        .settle(&it, ending.2(form.reason.trim().into()), &by)
        .await
    {
        Err(error) if error.kind() == ErrorKind::Conflict => {
            return Err(overtaken(find(&at, id).await?));
        }
        settled => settled?,
    };
    let what = html! { (value(&settled.business_key)) " is now " (state(settled.state)) ", and that is published in your name." };
    Ok(View::new(
        "Settled",
        done(
            what,
            (
                at.site.to("/executions?state=in-doubt"),
                "See what is still in doubt",
            ),
        ),
    ))
}
