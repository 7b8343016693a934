//! Text that somebody else wrote. Nothing in it is unseen, and it cannot turn round what stands beside it.

use chrono::{DateTime, Utc};
use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};
use maud::{Markup, html};

const BRIEF: usize = 120;

fn is_unseen(it: char) -> bool {
    let category = CodePointMapData::<GeneralCategory>::new().get(it);
    matches!(category, GeneralCategory::Control | GeneralCategory::Format | GeneralCategory::Unassigned | GeneralCategory::PrivateUse)
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(it)
        || (it.is_whitespace() && it != ' ')
        // The blank of Braille.
        || it == '\u{2800}'
}

/// `is_hidden` is given a character's place too.
fn spelt_out(text: &str, is_hidden: impl Fn(usize, char) -> bool) -> Markup {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, hidden) in text.char_indices().filter(|it| is_hidden(it.0, it.1)) {
        parts.push((text.get(start..at).unwrap_or_default(), hidden));
        start = at + hidden.len_utf8();
    }
    html! {
        @for (before, hidden) in parts { (before) mark title="An invisible character" { (format!("U+{:04X}", u32::from(hidden))) } }
        (text.get(start..).unwrap_or_default())
    }
}

/// A space at an edge or after another, or a mark that is drawn over a digit.
fn is_disguise(text: &str, at: usize, it: char) -> bool {
    let before = text.get(..at).and_then(|it| it.chars().next_back());
    match it {
        ' ' => before.is_none_or(|it| it == ' ') || at + 1 == text.len(),
        _ => {
            before.is_some_and(|it| it.is_ascii_digit())
                && GeneralCategoryGroup::Mark
                    .contains(CodePointMapData::<GeneralCategory>::new().get(it))
        }
    }
}

/// An id or a field's value. Letters of a right-to-left script would move the numbers beside them, so text
/// with a digit is set in the order of its characters.
pub(crate) fn value(text: &str) -> Markup {
    html! { bdi.value.ordered[text.contains(|it: char| it.is_ascii_digit())] { (spelt_out(text, |at, it| is_unseen(it) || is_disguise(text, at, it))) } }
}

/// The start of one, for a list.
pub(crate) fn brief(text: &str) -> Markup {
    let start = text
        .get(..text.floor_char_boundary(BRIEF))
        .unwrap_or_default();
    html! { (value(if start.len() < text.len() { start.trim_end() } else { start })) @if start.len() < text.len() { "…" } }
}

/// Sentences, which may have lines.
pub(crate) fn prose(text: &str) -> Markup {
    html! { bdi.value { (spelt_out(&text.replace("\r\n", "\n"), |_, it| it != '\n' && is_unseen(it))) } }
}

pub(crate) fn number(count: impl ToString) -> String {
    let digits = count.to_string();
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if (digits.len() - index).is_multiple_of(3)
            && text.ends_with(|it: char| it.is_ascii_digit())
        {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A count that stopped at `most`.
pub(crate) fn up_to(count: i64, most: i64) -> String {
    format!("{}{}", number(count), if count >= most { "+" } else { "" })
}

pub(crate) fn time(at: DateTime<Utc>) -> Markup {
    html! { time datetime=(at.to_rfc3339()) { (at.format("%F %T UTC")) } }
}

/// As in "3 min ago" and "in 7 h".
pub(crate) fn when(at: DateTime<Utc>) -> Markup {
    let ahead = (at - Utc::now()).num_seconds();
    let span = match ahead.abs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    html! { time datetime=(at.to_rfc3339()) title=(at.format("%F %T UTC")) { @if at > Utc::now() { "in " (span) } @else { (span) " ago" } } }
}
