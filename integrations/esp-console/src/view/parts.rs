//! What several pages have.

use esp_core::Classification;
use esp_outbox::Page;
use esp_outbox::gate::ExecutionState;
use maud::{Markup, html};

use crate::app::MAX_REASON;

pub(crate) const ROWS: usize = 25;
/// So that a million dead letters take no longer to show than a few thousand.
pub(crate) const COUNT_TO: i64 = 1000;

/// One more than is shown, to tell whether there are more.
pub(crate) fn page_after(id: Option<i64>) -> Page {
    Page::first(ROWS + 1).after(id.unwrap_or(0))
}

/// The row with this id, if it is there, and otherwise the next.
pub(crate) fn page_at(id: i64) -> Page {
    Page::first(1).after(id.saturating_sub(1))
}

/// Cuts `rows` to a page, and gives the link to the next.
pub(crate) fn paged<T>(rows: &mut Vec<T>, next: impl FnOnce(&T) -> String) -> Markup {
    let has_more = rows.len() > ROWS;
    rows.truncate(ROWS);
    html! { @if let Some(last) = rows.last().filter(|_| has_more) { p.more { a.button rel="next" href=(next(last)) { "Next page" } } } }
}

pub(crate) fn table(caption: &str, heads: &[&str], rows: Markup) -> Markup {
    html! {
        div.table role="region" aria-label=(caption) tabindex="0" {
            table { caption { (caption) } thead { tr { @for head in heads { th scope="col" { (head) } } } } tbody { (rows) } }
        }
    }
}

pub(crate) fn empty(what: &str, next: &str) -> Markup {
    html! { div.empty { p { strong { (what) } } p { (next) } } }
}

pub(crate) fn hidden(data: Classification) -> Markup {
    html! { span.hidden { "Hidden: " (data) } }
}

pub(crate) fn done(what: Markup, (link, words): (String, &str)) -> Markup {
    html! { section.notice.good role="status" { p { (what) } p { a href=(link) { (words) } } } }
}

pub(crate) fn reason_field(hint: &str) -> Markup {
    html! {
        // Enter in a box or a field presses a form's first button, and must decide nothing. Outside a dialog, this
        // one has no effect. Chromium would pass over a disabled one.
        button formmethod="dialog" formnovalidate hidden {}
        label.field {
            span { "Your reason" }
            small { (hint) }
            textarea name="reason" rows="2" required maxlength=(MAX_REASON) {}
        }
    }
}

pub(crate) fn state(state: ExecutionState) -> Markup {
    let tone = match state {
        ExecutionState::Committed => "good",
        ExecutionState::InDoubt => "bad",
        ExecutionState::Running | ExecutionState::Pending | ExecutionState::PartiallyCompleted => {
            "warn"
        }
        _ => "plain",
    };
    html! { span.badge.(tone) { (state.as_str().replace('-', " ")) } }
}

/// A page's title, which can have no markup.
pub(crate) fn titled(words: &str, key: &str) -> String {
    format!(
        "{words} {}",
        String::from_iter(key.chars().take(60).flat_map(char::escape_debug))
    )
}
