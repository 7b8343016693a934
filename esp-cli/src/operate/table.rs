//! Rows of text in columns.

use chrono::{DateTime, SecondsFormat, Utc};
use esp_core::__private::one_line;

/// Gives `if_empty` for no rows. Cells hold other people's text, so each is made safe to print.
pub(super) fn table<const N: usize>(
    heads: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(one_line));
    let rows: Vec<_> = [heads.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return if_empty.into();
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or_default() + 2);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(super) fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
