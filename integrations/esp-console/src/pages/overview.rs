//! How the service is, and what waits for a person.

use axum::Extension;
use chrono::{DateTime, Utc};
use esp_outbox::{Database, Tally};
use maud::{Markup, html};

use crate::app::By;
use crate::problem::Problem;
use crate::view::View;
use crate::view::parts::{COUNT_TO, empty, table};
use crate::view::text::{brief, number, time, up_to, value, when};

pub(crate) async fn show<Db: Database>(Extension(at): By<Db>) -> Result<View, Problem> {
    let Some(snapshot) = at.app.snapshot().await.transpose()? else {
        return Ok(View::new(
            "Overview",
            empty(
                "It is still counting.",
                "The backlog is large, or the database is slow. Reload this page in a moment.",
            ),
        )
        .refresh(Some(1)));
    };
    let (status, site) = (&snapshot.status, &at.site);
    let slow = [
        (
            &status.pending_executions,
            "Accepted by another system, and not finished",
            Some("/executions?state=pending"),
        ),
        (
            &status.unsent,
            "Calls that could not be sent, and will be tried again",
            Some("/timers"),
        ),
        (
            &status.overdue_timers,
            "Timers that are over a minute late",
            Some("/timers"),
        ),
        (
            &status.unanswered,
            "Proposals with no answer for over a minute",
            None,
        ),
        (
            &status.recovering,
            "Records to read again after the database went back",
            None,
        ),
    ];
    let body = html! {
        h2 { "Waiting for a person" }
        ul.tiles {
            (tile("Approvals", site.to("/approvals"), total(&status.escalations), "warn"))
            (tile("Calls in doubt", site.to("/executions?state=in-doubt"), total(&status.in_doubt), "bad"))
            (tile("Denials to look at", site.to("/denials"), snapshot.denials.last().map(|it| (snapshot.denials.len() as i64, *it)), "warn"))
            (tile("Dead letters", site.to("/dead-letters"), total(&status.dead_letters), "bad"))
            (tile("Parked rows", site.to("/parked"), total(&status.parked), "bad"))
        }
        div.columns {
            section.card {
                h2 { "Health" }
                ul.health {
                    (health(status.relays > 0, "Relays, in all replicas", html! { (status.relays) " alive" }))
                    @for (name, it) in &at.service.parts { (health(it.is_ready(), name, html! { (it) })) }
                    @for it in &status.paused {
                        (health(false, &it.consumer, html! { "paused " (when(it.since)) " on " (at.if_cleared(at.service.unlabelled, brief(&it.detail))) }))
                    }
                }
                @for it in status.recoveries.iter().take(3) { p.quiet { "A recovery of " (value(&it.name)) " began " (when(it.noticed_at)) "." } }
            }
            div {
                @if status.pending.is_empty() {
                    section.card { h2 { "Backlog" } (empty("Everything has been published.", "Events that wait for a relay would be here.")) }
                } @else {
                    (table("Backlog", &["Topic", "Events", "Oldest"], html! { @for it in &status.pending { tr { (cells(it)) } } }))
                }
                @match &snapshot.lag {
                    Ok(lag) if !lag.is_empty() => (table("Lag", &["Consumer", "Topic", "Records behind"], html! {
                        @for ((consumer, topic), behind) in lag { tr { td { (value(consumer)) } td { (value(topic)) } td { (number(behind)) } } }
                    })),
                    other => section.card { h2 { "Lag" } p.quiet { (other.as_ref().err().unwrap_or(&"No consumer has stored a position yet.")) } },
                }
            }
        }
        @if slow.iter().any(|it| !it.0.is_empty()) {
            (table("Waiting for a system", &["What", "Of", "Count", "Oldest"], html! {
                @for (tallies, what, link) in slow { @for it in tallies {
                    tr { td { @if let Some(link) = link { a href=(site.to(link)) { (what) } } @else { (what) } } (cells(it)) }
                } }
            }))
        }
        p.quiet { "Counted at " (time(status.at)) ". Dead letters and parked rows include the events held behind them. Denials are those of the last day." }
    };
    Ok(View::new("Overview", body).refresh(Some(3)))
}

fn total(tallies: &[Tally]) -> Option<(i64, DateTime<Utc>)> {
    Some((
        tallies.iter().map(|it| it.count).sum(),
        tallies.iter().map(|it| it.oldest).min()?,
    ))
}

fn tile(name: &str, link: String, total: Option<(i64, DateTime<Utc>)>, tone: &str) -> Markup {
    html! {
        li {
            a.tile.(total.map_or("plain", |_| tone)) href=(link) {
                span { (name) }
                strong { (up_to(total.map_or(0, |it| it.0).min(COUNT_TO), COUNT_TO)) }
                small { @if let Some((_, oldest)) = total { "Oldest " (when(oldest)) } @else { "Nothing to do" } }
            }
        }
    }
}

fn health(is_well: bool, name: &str, detail: Markup) -> Markup {
    html! { li { @if is_well { span.badge.good { "well" } } @else { span.badge.bad { "trouble" } } span { (value(name)) } span.quiet { (detail) } } }
}

fn cells(tally: &Tally) -> Markup {
    html! { td { (value(&tally.name)) } td { (number(tally.count)) } td { (when(tally.oldest)) } }
}
