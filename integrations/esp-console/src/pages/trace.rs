//! What happened to a proposal, from all that this service's database knows of it.

use std::collections::BTreeSet;

use axum::Extension;
use axum::extract::Query;
use chrono::TimeDelta;
use esp_core::{Approval, Classification, ErrorKind, EventClass};
use esp_outbox::archive::{Archive, Step};
use esp_outbox::gate::{Denial, Execution, LedgerFilter};
use esp_outbox::{Database, Intervention, Page};
use maud::html;
use serde::Deserialize;
use serde_json::Value;

use super::executions::typed;
use super::timeline::{Lane, Moment, timeline};
use crate::app::{By, Visit};
use crate::problem::Problem;
use crate::rulers::Case;
use crate::view::View;
use crate::view::data::fields;
use crate::view::parts::{empty, page_at, state};
use crate::view::proposal::Proposal;
use crate::view::text::{brief, prose, value};

const MOST: usize = 50;

#[derive(Deserialize)]
pub(crate) struct Wanted {
    #[serde(default)]
    id: String,
    /// The escalation in which it waits. With none, only the oldest are looked at.
    approval: Option<i64>,
}

pub(crate) async fn show<Db: Database>(
    Extension(at): By<Db>,
    Query(wanted): Query<Wanted>,
) -> Result<View, Problem> {
    at.needs_clearance(at.service.unlabelled)?;
    let mut story = Story {
        at: &at,
        moments: Vec::new(),
        is_cut_short: false,
    };
    let mut latest = Vec::new();
    match typed(&wanted.id) {
        Some(id) => story.gather(id, wanted.approval).await?,
        None => {
            latest = at
                .outbox()
                .ledger(&LedgerFilter::default().newest_first(), Page::first(8))
                .await?
        }
    }
    latest.retain(|it| at.person.may_see(it.classification()));
    let body = html! {
        form.search role="search" action=(at.site.to("/trace")) {
            label.field { span { "A proposal's id, or a business key" } input name="id" value=(wanted.id) size="40" required; }
            button.primary { "Trace" }
        }
        @if story.is_cut_short { p.notice { "There is more than a page can show. The esp command lists the rest." } }
        @if !story.moments.is_empty() {
            @if story.moments.iter().all(|it| it.lane != Lane::Proposer) {
                p.notice { "It was not executed, so the ledger does not have the proposal itself. An archive of the proposals and rulings in this database would add them." }
            }
            (timeline(story.moments))
        } @else if !latest.is_empty() {
            section.card { h2 { "Or one of the latest" } ul.health { @for it in &latest {
                li { (state(it.state)) a href=(at.site.with("/trace", [("id", it.proposal.id())])) { (brief(&it.business_key)) } }
            } } }
        } @else {
            (empty("There is nothing to draw.", "This service knows a proposal once it has reached its gate or its archive, or waits for people."))
        }
    };
    Ok(View::new("Trace", body)
        .lead("From the proposal to its outcome, each step by its own party's clock."))
}

struct Story<'a, Db: Database> {
    at: &'a Visit<Db>,
    moments: Vec<Moment>,
    is_cut_short: bool,
}

impl<Db: Database> Story<'_, Db> {
    /// The first source to tell of an event has the word.
    fn add(&mut self, moment: Moment) {
        if moment.event.is_none() || self.moments.iter().all(|it| it.event != moment.event) {
            self.moments.push(moment);
        }
    }

    async fn gather(&mut self, id: &str, approval: Option<i64>) -> Result<(), Problem> {
        let (at, page) = (self.at, Page::first(MOST));
        let (mut executions, mut denials) = (Vec::new(), Vec::new());
        for search in [
            LedgerFilter::default().proposal(id),
            LedgerFilter::default().key(id),
        ] {
            executions.extend(at.outbox().ledger(&search, page).await?);
            denials.extend(at.outbox().denials(&search, page).await?);
        }
        self.is_cut_short = executions.len().max(denials.len()) >= MOST;
        executions.retain(|it| at.person.may_see(it.classification()));
        let mut proposals = BTreeSet::from_iter(
            executions
                .iter()
                .map(|it| &it.proposal)
                .chain(denials.iter().flat_map(|it| &it.proposal))
                .map(|it| it.id().to_owned()),
        );
        for ruler in &at.service.rulers {
            for case in ruler.cases(approval.map_or(page, page_at), &[]).await? {
                proposals.extend(self.waiting(&case, id));
            }
        }
        if proposals.is_empty() {
            proposals.insert(id.into());
        }
        for proposal in &proposals {
            at.outbox()
                .interventions_on(proposal, page)
                .await?
                .iter()
                .for_each(|it| self.intervened(it));
        }
        for execution in &executions {
            self.executed(execution).await?;
        }
        let is_waiting =
            self.moments.iter().any(|it| it.lane == Lane::Ruler) && executions.is_empty();
        denials.retain(|it| it.denial != Denial::Escalated || !is_waiting);
        let first_answer = self
            .moments
            .iter()
            .filter(|it| it.lane == Lane::People)
            .filter_map(|it| it.at)
            .min();
        for it in &denials {
            let (lane, title) = match it.denial {
                Denial::Escalated => (Lane::Ruler, "Escalated to people".into()),
                Denial::InsufficientInformation => {
                    (Lane::Ruler, "More information was asked for".into())
                }
                Denial::NotAdmissible => (Lane::Ruler, "Refused".into()),
                Denial::Retracted => (Lane::Proposer, "Retracted".into()),
                other => (Lane::Gate, format!("Denied: {other}")),
            };
            // It is dated by the gate, which may have heard of the escalation after a person did.
            let answer =
                first_answer.filter(|_| it.denial == Denial::Escalated && proposals.len() == 1);
            let time = answer.map_or(it.attempted_at, |answer| {
                it.attempted_at.min(answer - TimeDelta::microseconds(1))
            });
            let event = it
                .ruling
                .as_ref()
                .filter(|_| lane == Lane::Ruler)
                .map(|it| it.id().into());
            self.add(Moment {
                event,
                at: Some(time),
                lane,
                title: html! { (title) },
                detail: prose(&it.detail),
            });
        }
        let start = proposals.last().map_or(id, String::as_str);
        match Archive::new(at.outbox())
            .trace(start)
            .limit(MOST)
            .run()
            .await
        {
            Ok(story) => {
                self.is_cut_short |= story.cut_short;
                story.steps.into_iter().for_each(|step| self.archived(step));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Gives the id of its proposal, if that is the one.
    fn waiting(&mut self, case: &Case, id: &str) -> Option<String> {
        let is_it = |it: &&Proposal| {
            (it.key == id || it.event.identity().id() == id)
                && self.at.person.may_see(case.classification)
        };
        let proposal = case.proposal.as_ref().ok().filter(is_it)?;
        self.proposed(proposal, &[]);
        self.add(Moment {
            event: None,
            at: Some(case.escalated_at),
            lane: Lane::Ruler,
            title: html! { "Escalated to " (case.quorum) },
            detail: prose(&case.reason),
        });
        Some(proposal.event.identity().id().into())
    }

    fn intervened(&mut self, it: &Intervention) {
        let how = it.target.split_once(": ").map_or("", |it| it.1);
        let (lane, verb) = match &*it.operation {
            "settle-execution" => (Lane::Gate, "Settled"),
            _ if how.starts_with("approved") || how.starts_with("ruled ADMISSIBLE") => {
                (Lane::People, "Approved")
            }
            _ if how.starts_with("ruled NOT_ADMISSIBLE") => (Lane::People, "Refused"),
            _ => (Lane::People, "Decided"),
        };
        let title = html! { (verb) " by " (value(it.actor.trim_start_matches("human:"))) };
        self.add(Moment {
            event: None,
            at: Some(it.done_at),
            lane,
            title,
            detail: prose(&it.reason),
        });
    }

    fn proposed(&mut self, proposal: &Proposal, approvals: &[Approval]) {
        let event = &proposal.event;
        let title = html! { "Proposed by " (value(&event.actor().to_string())) };
        self.add(Moment {
            event: Some(event.identity().id().into()),
            at: Some(event.recorded_at()),
            lane: Lane::Proposer,
            title,
            detail: proposal.summary(),
        });
        // A ruler in this database has told of them already.
        let are_told = self.moments.iter().any(|it| it.lane == Lane::People);
        for it in approvals.iter().filter(|_| !are_told) {
            let title =
                html! { "Approved by " (value(it.approver().trim_start_matches("human:"))) };
            self.add(Moment {
                event: None,
                at: Some(it.approved_at()),
                lane: Lane::People,
                title,
                detail: prose(it.reason()),
            });
        }
    }

    async fn executed(&mut self, it: &Execution) -> Result<(), Problem> {
        if let Some(gate) = self.at.gate(&it.action)
            && let Some(admitted) = gate.admitted(it).await?
        {
            self.proposed(&admitted.proposal, &admitted.approvals);
            let title = html! { "Admitted by " (value(&admitted.ruling.actor().to_string())) };
            let at = admitted.ruling.recorded_at();
            self.add(Moment {
                event: Some(it.ruling.id().into()),
                at: Some(at),
                lane: Lane::Ruler,
                title,
                detail: prose(&admitted.reason),
            });
        }
        let detail = html! { a href=(self.at.site.to(format!("/executions/{}", it.id))) { (brief(&it.business_key)) } };
        self.add(Moment {
            event: None,
            at: Some(it.started_at),
            lane: Lane::Gate,
            title: html! { "The execution began" },
            detail,
        });
        let detail = html! { (prose(&it.detail)) @if let Some(by) = &it.settled_by { small { "Settled by " (value(by)) } } };
        self.add(Moment {
            event: None,
            at: None,
            lane: Lane::Gate,
            title: html! { "The outcome of execution " (it.id) " " (state(it.state)) },
            detail,
        });
        Ok(())
    }

    fn archived(&mut self, step: Step) {
        let lane = match step.class {
            EventClass::ProposedAction => Lane::Proposer,
            EventClass::AdmissibilityOutcome => Lane::Ruler,
            EventClass::ExecutionOutcome => Lane::Gate,
            _ => Lane::Fact,
        };
        let detail = step.content.map_or(html! { span.hidden { "Erased" } }, |content| {
            let label = content.attributes.get("dataclassification").and_then(|it| Classification::from_label(it));
            let needed = label.filter(|_| content.is_masked).unwrap_or(Classification::Restricted);
            self.at.if_cleared(needed, html! { details { summary { "Its data" } (fields(&content.data, &Value::Null)) } })
        });
        self.add(Moment {
            event: Some(step.event.id().into()),
            at: Some(step.recorded_at),
            lane,
            title: value(&step.event_type),
            detail,
        });
    }
}
