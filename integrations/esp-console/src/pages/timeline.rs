//! Drawing what happened to a proposal.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use crate::view::text::time;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Fact,
    Proposer,
    Ruler,
    People,
    Gate,
}

const LANES: [(Lane, &str); 5] = [
    (Lane::Fact, "Facts"),
    (Lane::Proposer, "Proposer"),
    (Lane::Ruler, "Ruler"),
    (Lane::People, "People"),
    (Lane::Gate, "Gate"),
];

pub(super) struct Moment {
    /// The id of its event, if it is one.
    pub(super) event: Option<String>,
    /// With none, it is after all the others.
    pub(super) at: Option<DateTime<Utc>>,
    pub(super) lane: Lane,
    pub(super) title: Markup,
    pub(super) detail: Markup,
}

fn gap(from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> Option<String> {
    Some(match (to? - from?).num_milliseconds() {
        millis @ ..1000 => format!("+{millis} ms"),
        millis @ ..120_000 => format!("+{} s", millis / 1000),
        millis @ ..7_200_000 => format!("+{} min", millis / 60_000),
        millis => format!("+{} h", millis / 3_600_000),
    })
}

/// Steps are evenly spaced, with each gap written under them, because milliseconds stand beside hours. The list
/// says all that the picture does.
pub(super) fn timeline(mut moments: Vec<Moment>) -> Markup {
    moments.sort_by_key(|it| (it.at.is_none(), it.at));
    let lanes = Vec::from_iter(
        LANES
            .iter()
            .filter(|lane| moments.iter().any(|it| it.lane == lane.0)),
    );
    let (x, row) = (
        |step: usize| 130 + step * 110,
        |index: usize| 26 + index * 44,
    );
    let y = |lane: Lane| row(lanes.iter().position(|it| it.0 == lane).unwrap_or(0));
    let (width, height) = (x(moments.len().max(7)) - 50, row(lanes.len()) + 8);
    let path = Vec::from_iter(
        moments
            .iter()
            .enumerate()
            .map(|(step, it)| format!("{},{}", x(step), y(it.lane))),
    )
    .join(" ");
    html! {
        div.card.picture role="img" aria-label="The steps below, by who took them" tabindex="0" {
            svg width=(width) height=(height) viewBox=(format!("0 0 {width} {height}")) {
                @for (index, (_, name)) in lanes.iter().enumerate() {
                    line x1="90" x2=(width) y1=(row(index)) y2=(row(index)) {}
                    text.lane x="0" y=(row(index) + 5) { (name) }
                }
                polyline points=(path) {}
                @for (step, it) in moments.iter().enumerate() {
                    circle cx=(x(step)) cy=(y(it.lane)) r="13" {}
                    text.step x=(x(step)) y=(y(it.lane) + 5) { (step + 1) }
                    @let before = step.checked_sub(1).and_then(|it| moments.get(it)?.at);
                    text.gap x=(x(step)) y=(height - 8) { (gap(before, it.at).unwrap_or_default()) }
                }
            }
        }
        ol.timeline.card {
            @for it in &moments {
                li { h2 { (it.title) } small { @match it.at { Some(at) => (time(at)), None => "Since then", } } div { (it.detail) } }
            }
        }
    }
}
