//! The proposals that wait for people.

use axum::Extension;
use axum::extract::Query;
use esp_outbox::{Database, Page};
use maud::{Markup, html};

use super::After;
use crate::app::{By, Visit};
use crate::person::{Person, VIEWER};
use crate::problem::Problem;
use crate::rulers::Case;
use crate::view::View;
use crate::view::parts::{empty, hidden};
use crate::view::text::{brief, when};

/// Each has a signature to check.
const LOOKED_AT: usize = 100;

/// Why this person cannot approve it.
pub(super) fn obstacle(case: &Case, person: &Person) -> Option<String> {
    let event = case.proposal.as_ref().ok().map(|it| &it.event);
    let mut interested = event
        .into_iter()
        .flat_map(|it| [Some(it.actor().clone()), it.on_behalf_of()])
        .flatten();
    match () {
        () if !person.has(case.quorum.role()) => {
            Some(format!("It needs the role {}.", case.quorum.role()))
        }
        () if !person.may_see(case.classification) => Some("It is above your clearance.".into()),
        () if interested.any(|it| person.is(&it.to_string())) => {
            Some("It was proposed by you or for you.".into())
        }
        () if case.approvals.iter().any(|it| person.is(it.approver())) => {
            Some("You have approved it already.".into())
        }
        () => None,
    }
}

pub(crate) async fn list<Db: Database>(
    Extension(at): By<Db>,
    Query(query): Query<After>,
) -> Result<View, Problem> {
    let mut cases = Vec::new();
    for ruler in &at.service.rulers {
        cases.extend(
            ruler
                .cases(
                    Page::first(LOOKED_AT + 1).after(query.after.unwrap_or(0)),
                    &[],
                )
                .await?,
        );
    }
    cases.sort_by_key(|it| it.id);
    let next = cases
        .get(LOOKED_AT)
        .and(cases.get(LOOKED_AT - 1))
        .map(|it| at.site.with("/approvals", [("after", it.id)]));
    cases.truncate(LOOKED_AT);
    cases.retain(|it| at.person.has(VIEWER) || at.person.has(it.quorum.role()));
    let (yours, others): (Vec<_>, Vec<_>) = cases
        .iter()
        .partition(|it| obstacle(it, &at.person).is_none());
    let body = html! {
        h2 { "For you to decide" }
        @match () {
            () if !yours.is_empty() => ul.cases { @for case in yours { (card(&at, case)) } },
            () if next.is_some() => (empty("None of these hundred is for you.", "Look at the next page.")),
            () if at.person.roles.is_empty() => (empty("You have no role in this console.", "Ask whoever manages your access for one, and then sign in again.")),
            () => (empty("Nothing waits for you.", "A proposal appears here when a policy asks for one of your roles.")),
        }
        @if !others.is_empty() { h2 { "Waiting for others" } ul.cases { @for case in others { (card(&at, case)) } } }
        @if let Some(next) = next { p.more { a.button rel="next" href=(next) { "Next page" } } }
    };
    Ok(View::new("Approvals", body)
        .lead("Nothing here is done until enough people have approved it. The oldest is first."))
}

fn card<Db: Database>(at: &Visit<Db>, case: &Case) -> Markup {
    html! {
        li.card {
            @if at.person.may_see(case.classification) {
                h3 { a href=(at.site.to(format!("/approvals/{}", case.id))) {
                    @match &case.proposal { Ok(it) => (brief(&it.key)), Err(_) => "A proposal that no longer verifies", }
                } }
                p.quiet { (case.meaning) }
                @if let Ok(proposal) = &case.proposal { (proposal.summary()) }
            } @else {
                h3 { (hidden(case.classification)) }
            }
            p.foot {
                span.badge.warn { (case.approvals.len()) " of " (case.quorum.people()) " approved" }
                span { "Deadline " (when(case.deadline)) }
                @if let Some(why) = obstacle(case, &at.person) { span { (why) } }
            }
        }
    }
}
