//! One proposal that waits, and deciding on it.

use axum::extract::Path;
use axum::{Extension, Form};
use esp_core::{ErrorKind, Evidence};
use esp_outbox::Database;
use maud::{Markup, html};
use serde::Deserialize;

use super::approvals::obstacle;
use crate::app::{By, Visit, checked};
use crate::person::{OPERATOR, VIEWER};
use crate::problem::Problem;
use crate::rulers::{AnyRuler, Case, Decision};
use crate::view::View;
use crate::view::parts::{done, page_at, reason_field, titled};
use crate::view::text::{number, prose, time, value, when};

async fn find<Db: Database>(
    at: &Visit<Db>,
    id: i64,
) -> Result<Option<(&dyn AnyRuler, Case)>, Problem> {
    for ruler in &at.service.rulers {
        if let Some(case) = ruler
            .cases(page_at(id), &at.service.gates)
            .await?
            .pop()
            .filter(|it| it.id == id)
        {
            at.needs(if at.person.has(VIEWER) {
                VIEWER
            } else {
                case.quorum.role()
            })?;
            at.needs_clearance(case.classification)?;
            return Ok(Some((ruler.as_ref(), case)));
        }
    }
    Ok(None)
}

pub(crate) async fn show<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
) -> Result<View, Problem> {
    let (_, case) = find(&at, id)
        .await?
        .ok_or_else(|| Problem::absent("approval"))?;
    let body = html! {
        div.columns {
            div {
                @match &case.proposal {
                    Ok(proposal) => { (proposal.action()) (proposal.claim()) }
                    Err(why) => section.notice.bad {
                        p { "It no longer verifies: " (prose(why)) }
                        p { "It cannot be approved. If its key was withdrawn on purpose, dismiss it." }
                    },
                }
            }
            div { (grounds(&at, &case)) (decision(&at, &case)) }
        }
    };
    Ok(View::new(titled("Decide on", key_of(&case)), body))
}

fn key_of(case: &Case) -> &str {
    case.proposal.as_ref().map_or("a proposal", |it| &it.key)
}

fn grounds<Db: Database>(at: &Visit<Db>, case: &Case) -> Markup {
    let proposal = case.proposal.as_ref().ok();
    let cited = case.evidence.iter().map(|it| ("the policy", it));
    let cited = Vec::from_iter(
        cited.chain(
            proposal
                .into_iter()
                .flat_map(|it| it.event.evidence())
                .map(|it| ("the proposer", it)),
        ),
    );
    html! {
        section.card {
            h2 { "Why it needs approval" }
            p { (prose(&case.reason)) }
            dl.facts {
                @for (name, text) in &case.context { div { dt { (value(name)) } dd { (value(text)) } } }
                div {
                    dt { "Evidence" }
                    dd {
                        @if cited.is_empty() { span.quiet { "None was cited." } }
                        @for (by, evidence) in cited {
                            p {
                                @match evidence {
                                    Evidence::Event(it) if at.person.has(VIEWER) => a href=(at.site.with("/trace", [("id", it.id())])) { (value(it.id())) },
                                    Evidence::Event(it) => (value(it.id())),
                                    // Whoever wrote it could lead anywhere, so it is no link.
                                    Evidence::Document { uri, .. } => (value(uri)),
                                    _ => "Of a kind that is not known",
                                }
                                small { "Cited by " (by) }
                            }
                        }
                    }
                }
                @for it in case.balances.iter().flatten() {
                    div {
                        dt { "Budget left" small { (value(&it.budget)) } }
                        dd {
                            (number(it.limit.saturating_sub(it.used).max(0))) " of " (number(it.limit)) " " (value(&it.currency)) small { "This would take " (number(it.asked)) }
                            meter value=(it.limit.saturating_sub(it.used)) max=(it.limit) aria-hidden="true" {}
                        }
                    }
                }
                @if case.balances.is_none() { div { dt { "Budget left" } dd.quiet { "Its gate is in another service, which checks that." } } }
                div { dt { "Deadline" } dd { (when(case.deadline)) small { (time(case.deadline)) } } }
            }
            @if let Some(proposal) = proposal.filter(|_| at.person.has(VIEWER)) {
                p { a href=(at.site.with("/trace", [("id", proposal.event.identity().id()), ("approval", &case.id.to_string())])) { "Trace this proposal" } }
            }
        }
    }
}

fn decision<Db: Database>(at: &Visit<Db>, case: &Case) -> Markup {
    let (obstacle, has_role) = (
        obstacle(case, &at.person),
        at.person.has(case.quorum.role()),
    );
    html! {
        section.card {
            h2 { "Decision " span.badge.warn { (case.approvals.len()) " of " (case.quorum.people()) " approved" } }
            @for it in &case.approvals {
                p.approval { strong { (value(it.approver().trim_start_matches("human:"))) } " approved " (when(it.approved_at())) small { (prose(it.reason())) } }
            }
            @if let Ok(proposal) = &case.proposal { div.recap { (proposal.summary()) } }
            @for it in case.balances.iter().flatten().filter(|it| it.asked > it.limit.saturating_sub(it.used)) {
                p.notice.warn { "It does not fit in the budget " (value(&it.budget)) " just now. If the last approval comes before there is room, the gate denies it." }
            }
            @if let Some(why) = &obstacle { p.quiet { (why) } }
            @if has_role || (case.proposal.is_err() && at.person.has(OPERATOR)) {
                form method="post" {
                    input type="hidden" name="stamp" value=(case.stamp);
                    (reason_field("It is recorded under your name. The proposer reads a refusal's."))
                    @if case.proposal.is_ok() {
                        label.check { input type="checkbox" name="closes_key" value="true" checked; " If I refuse, also refuse any later proposal under this business key" }
                    }
                    p.buttons {
                        @if case.proposal.is_err() {
                            button.danger name="decision" value="dismiss" { "Dismiss" }
                        } @else {
                            @if obstacle.is_none() { button.primary name="decision" value="approve" { "Approve" } }
                            button.danger name="decision" value="refuse" { "Refuse" }
                        }
                    }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Answer {
    stamp: String,
    decision: Verb,
    reason: String,
    #[serde(default)]
    closes_key: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Approve,
    Refuse,
    Dismiss,
}

pub(crate) async fn decide<Db: Database>(
    Extension(at): By<Db>,
    Path(id): Path<i64>,
    Form(answer): Form<Answer>,
) -> Result<View, Problem> {
    let decided = || {
        Problem::stale(
            "It waits no longer. It has been approved or refused, perhaps by your own first click, or it has expired. If you meant to refuse it, find out which at once.",
        )
    };
    let (ruler, case) = find(&at, id).await?.ok_or_else(decided)?;
    let decision = match answer.decision {
        Verb::Approve => Decision::Approve,
        Verb::Refuse => Decision::Refuse {
            closes_key: answer.closes_key,
        },
        Verb::Dismiss => Decision::Dismiss,
    };
    let is_tidying =
        matches!(decision, Decision::Dismiss) && case.proposal.is_err() && at.person.has(OPERATOR);
    at.needs(if is_tidying {
        OPERATOR
    } else {
        case.quorum.role()
    })?;
    if answer.stamp != case.stamp {
        return Err(Problem::stale(
            "The proposal or its terms are not those that your page showed.",
        ));
    }
    if let (Decision::Approve, Some(why)) = (decision, obstacle(&case, &at.person)) {
        return Err(Problem::forbidden(why));
    }
    let has_ruled = match ruler
        .decide(&case, decision, &at.person, &checked(&answer.reason)?)
        .await
    {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(decided()),
        answered => answered?,
    };
    let (title, what) = match (decision, has_ruled) {
        (Decision::Approve, true) => (
            "Approved",
            "Yours was the last approval that it needed. It goes to the gate, which checks its budgets and executes it once.",
        ),
        (Decision::Approve, false) => (
            "Approved",
            "Your approval is recorded. It waits for somebody else's too.",
        ),
        (Decision::Refuse { .. }, _) => (
            "Refused",
            "It will not be executed, and the proposer is told your reason.",
        ),
        (Decision::Dismiss, _) => ("Dismissed", "It will not be executed."),
    };
    let proposal = case
        .proposal
        .as_ref()
        .ok()
        .filter(|_| at.person.has(VIEWER));
    let what = html! { (what) @if let Some(it) = proposal { " " a href=(at.site.with("/trace", [("id", it.event.identity().id())])) { "Follow it in its trace" } } };
    Ok(View::new(
        titled(title, key_of(&case)),
        done(what, (at.site.to("/approvals"), "Back to the approvals")),
    ))
}
