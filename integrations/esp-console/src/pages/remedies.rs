//! Redriving and discarding: the count to confirm, the order, and its progress.

use axum::extract::{Path, Query};
use axum::response::Redirect;
use axum::{Extension, Form};
use esp_core::Reason;
use esp_outbox::{Database, DeadLetterFilter, Page, ParkedFilter, Remedy, Stuck};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::app::{By, Visit};
use crate::jobs::Jobs;
use crate::person::OPERATOR;
use crate::problem::Problem;
use crate::view::parts::{empty, reason_field};
use crate::view::text::{number, value};
use crate::view::{View, stamp};

const MOST: usize = 1_000_000;

/// Some dead letters or parked rows, as an address names them.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selection {
    pub(super) parked: Option<bool>,
    pub(super) consumer: Option<String>,
    pub(super) topic: Option<String>,
    pub(super) reason: Option<String>,
    #[serde(rename = "type")]
    pub(super) event_type: Option<String>,
    pub(super) after: Option<i64>,
    /// Only the first so many, which leaves out any that have come since they were counted.
    pub(super) first: Option<usize>,
}

impl Selection {
    pub(super) fn letters(&self) -> Result<DeadLetterFilter, Problem> {
        let reason = self
            .reason
            .as_deref()
            .map(|it| {
                Reason::from_label(it).ok_or_else(|| Problem::invalid("There is no such cause."))
            })
            .transpose()?;
        let filter = self
            .consumer
            .iter()
            .fold(DeadLetterFilter::default(), DeadLetterFilter::consumer);
        Ok(self.event_type.iter().fold(
            reason.into_iter().fold(filter, DeadLetterFilter::reason),
            DeadLetterFilter::event_type,
        ))
    }

    pub(super) fn parked(&self) -> ParkedFilter {
        self.reason.iter().fold(
            self.topic
                .iter()
                .fold(ParkedFilter::default(), ParkedFilter::topic),
            ParkedFilter::reason,
        )
    }

    fn is_parked(&self) -> bool {
        self.parked == Some(true)
    }

    /// Gives those that this person may see, and how many there were in all.
    async fn pick<Db: Database>(&self, at: &Visit<Db>) -> Result<(Vec<Stuck>, usize), Problem> {
        let page = Page::first(self.first.unwrap_or(MOST).min(MOST)).after(self.after.unwrap_or(0));
        let mut picked = match self.is_parked() {
            true if self.consumer.is_none() && self.event_type.is_none() => {
                at.outbox().pick_parked(&self.parked(), page).await?
            }
            false if self.topic.is_none() => {
                at.outbox()
                    .pick_dead_letters(&self.letters()?, page)
                    .await?
            }
            _ => {
                return Err(Problem::invalid(
                    "It has a filter that is for the other list.",
                ));
            }
        };
        let all = picked.len();
        picked.retain(|it| {
            at.person
                .may_see(it.classification().unwrap_or(at.service.unlabelled))
        });
        Ok((picked, all))
    }

    fn filters(&self) -> Vec<(&'static str, &str)> {
        let all = match self.is_parked() {
            true => vec![("topic", &self.topic), ("cause", &self.reason)],
            false => vec![
                ("consumer", &self.consumer),
                ("cause", &self.reason),
                ("type", &self.event_type),
            ],
        };
        all.into_iter()
            .filter_map(|(name, text)| Some((name, text.as_deref()?)))
            .collect()
    }

    fn described(&self) -> Markup {
        html! { ul.summary { @for (name, text) in self.filters() { li { span.name { (name) } " " (value(if text.is_empty() { "not known" } else { text })) } } } }
    }
}

fn stamp_of(picked: &[Stuck]) -> String {
    stamp(picked.iter().map(Stuck::stamp))
}

/// The bar above a list.
pub(super) fn for_all<Db: Database>(
    at: &Visit<Db>,
    selection: &Selection,
    has_any: bool,
) -> Markup {
    html! {
        div.bar {
            @if !selection.filters().is_empty() {
                (selection.described())
                a href=(at.site.to(if selection.is_parked() { "/parked" } else { "/dead-letters" })) { "Show all" }
            }
            @if has_any && at.person.has(OPERATOR) { a.button.primary href=(at.site.with("/remedies", selection)) { "Redrive or discard all that match…" } }
        }
    }
}

pub(super) async fn for_one<Db: Database>(
    at: &Visit<Db>,
    kind: Selection,
    id: i64,
) -> Result<Markup, Problem> {
    let selection = Selection {
        after: Some(id - 1),
        first: Some(1),
        ..kind
    };
    let (picked, _) = selection.pick(at).await?;
    Ok(
        match at.person.has(OPERATOR) && picked.iter().any(|it| it.id() == id) {
            true => form(at, &selection, &picked),
            false => {
                html! { p.notice { "An operator who is cleared for it can redrive or discard it." } }
            }
        },
    )
}

fn form<Db: Database>(at: &Visit<Db>, selection: &Selection, picked: &[Stuck]) -> Markup {
    let (count, stamp) = (picked.len(), stamp_of(picked));
    let them = if count == 1 {
        "it".into()
    } else {
        format!("all {}", number(count))
    };
    html! {
        form.card.narrow method="post" action=(at.site.with("/remedies", selection)) {
            h2 { "Redrive or discard" }
            p { "A redrive tries again, and then runs what is held behind. A discard gives up for good, and lets what is held behind go on." }
            input type="hidden" name="stamp" value=(stamp);
            input type="hidden" name="job" value=(Uuid::new_v4());
            (reason_field("It is recorded under your name."))
            p.buttons { button.primary name="remedy" value="redrive" { "Redrive " (them) } }
            details {
                summary { "Discard instead" }
                @if count > 1 { label.field { span { "Type how many you are discarding" } input name="count" inputmode="numeric" autocomplete="off"; } }
                p.buttons { button.danger name="remedy" value="discard" { "Discard " (them) " for good" } }
            }
        }
    }
}

pub(crate) async fn confirm<Db: Database>(
    Extension(at): By<Db>,
    Query(selection): Query<Selection>,
) -> Result<View, Problem> {
    at.needs(OPERATOR)?;
    let (picked, all) = selection.pick(&at).await?;
    let (count, kind) = (
        picked.len(),
        if selection.is_parked() {
            "parked row"
        } else {
            "dead letter"
        },
    );
    let body = html! {
        (selection.described())
        @if all > count { p.notice { (number(all - count)) " more are above your clearance, and are left." } }
        @if all == MOST { p.notice { "There may be more. Do these first." } }
        @if count == 0 { (empty("Nothing that is stuck matches.", "Check the filter. One that has been redriven, or only waits its turn, does not count.")) }
        @else { (form(&at, &Selection { first: Some(all), ..selection }, &picked)) }
    };
    let title = format!(
        "{} {kind}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    );
    Ok(View::new(title, body).lead("Only these are changed, oldest first. Those that wait their turn, and any that come later, are left."))
}

#[derive(Deserialize)]
pub(crate) struct Order {
    stamp: String,
    job: Uuid,
    remedy: String,
    reason: String,
    #[serde(default)]
    count: String,
}

pub(crate) async fn start<Db: Database>(
    Extension(at): By<Db>,
    Query(selection): Query<Selection>,
    Form(order): Form<Order>,
) -> Result<Redirect, Problem> {
    let (by, progress) = (
        at.authorise(&order.reason)?,
        Redirect::to(&at.site.to(format!("/remedies/{}", order.job))),
    );
    let remedy = match &*order.remedy {
        "redrive" => Remedy::Redrive,
        "discard" => Remedy::Discard,
        _ => return Err(Problem::invalid("It is neither a redrive nor a discard.")),
    };
    let (picked, _) = selection.pick(&at).await?;
    match at.jobs.find(order.job) {
        // A second click, whose first has changed what was picked.
        Some(job) if job.remedy == remedy => return Ok(progress),
        None if order.stamp == stamp_of(&picked) => {}
        _ => {
            return Err(Problem::stale(
                "What is stuck is no longer what your page showed. It may have been redriven or discarded since.",
            ));
        }
    }
    if remedy == Remedy::Discard
        && picked.len() > 1
        && order.count.replace([',', ' '], "").parse() != Ok(picked.len())
    {
        return Err(Problem::invalid(format!(
            "To discard them all, type their count, which is {}.",
            picked.len()
        )));
    }
    Jobs::start(&at.app, order.job, picked, remedy, by).map(|()| progress)
}

pub(crate) async fn progress<Db: Database>(Extension(at): By<Db>, Path(id): Path<Uuid>) -> View {
    let links = html! {
        p.buttons { @for (path, name) in [("/dead-letters", "Dead letters"), ("/parked", "Parked rows"), ("/interventions", "Interventions")] { a.button href=(at.site.to(path)) { (name) } } }
    };
    let Some(job) = at.jobs.find(id) else {
        let next = "Another replica has it, or the service has restarted. The interventions list each one that was done, and the rest are still in their list.";
        return View::new(
            "Progress",
            html! { section.card { (empty("This replica does not know how far it has come.", next)) } (links) },
        );
    };
    let (title, done) = if job.remedy == Remedy::Redrive {
        ("Redrive", "redriven")
    } else {
        ("Discard", "discarded")
    };
    let body = html! {
        section.card.narrow {
            h2 { (number(job.done)) " of " (number(job.total)) " " (done) }
            progress value=(job.done + job.passed_over) max=(job.total) aria-label="Progress" {}
            @if job.passed_over > 0 { p { (number(job.passed_over)) " had been dealt with by somebody else." } }
            @match &job.failure {
                Some(why) => p.notice.bad { "It has stopped, because " (value(why)) ". The rest are still in their list, from which you can start again." },
                None if job.is_running() => p.quiet { "It goes on if you leave this page." },
                None if job.remedy == Remedy::Redrive => p { "It is finished. The service now tries them, and any that fail again stay in their list." },
                None => p { "It is finished." },
            }
        }
        (links)
    };
    View::new(title, body).refresh(job.is_running().then_some(1))
}
