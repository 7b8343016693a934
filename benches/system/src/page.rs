//! Filling in the table of the performance page. A row's words are the page's own, and its numbers are a figure's.

use std::path::Path;

use anyhow::Result;

use crate::chart::{self, Bar};
use crate::figure::Figure;

/// A figure's name, what was measured and beside what, the two sides' values, and the ratio.
type Row<'a> = [&'a str; 6];

fn row(line: &str) -> Option<Row<'_>> {
    let cells = line.strip_prefix("| `")?.strip_suffix(" |")?;
    let (name, rest) = cells.split_once("` | ")?;
    let cells = Vec::from_iter([name].into_iter().chain(rest.split(" | ")));
    cells.try_into().ok()
}

/// A figure that has no row gets one at the table's end.
fn filled(page: &str, figure: &Figure) -> String {
    let mut lines = Vec::from_iter(page.lines().map(str::to_owned));
    let line = |work: &str, beside: &str| {
        let (name, [ours, theirs, ratio]) = (figure.name(), figure.cells());
        format!("| `{name}` | {work} | {beside} | {ours} | {theirs} | {ratio} |")
    };
    let rows = || {
        let numbered = page.lines().enumerate();
        numbered.filter_map(|(at, line)| Some((at, row(line)?)))
    };
    match rows().find(|(_, [name, ..])| *name == figure.name()) {
        Some((at, [_, work, beside, ..])) => lines[at] = line(work, beside),
        None => {
            let end = rows().last().map_or(lines.len(), |(at, _)| at + 1);
            lines.insert(end, line(figure.name(), figure.beside()));
        }
    }
    lines.join("\n") + "\n"
}

/// The rows that are rates of events.
fn bars(page: &str) -> Vec<Bar<'_>> {
    let rates = page.lines().filter_map(row);
    let rates = rates.filter(|[.., ours, _, _]| ours.ends_with("/s") && !ours.contains(' '));
    Vec::from_iter(rates.filter_map(|[_, work, beside, _, _, ratio]| {
        let ratio = ratio.split(' ').next()?.parse().ok()?;
        Some(Bar {
            work,
            beside,
            ratio,
        })
    }))
}

/// Puts `figure` in the page at `file`, and draws that page's chart beside it.
pub(crate) fn update(file: &Path, figure: &Figure) -> Result<()> {
    let page = filled(&std::fs::read_to_string(file)?, figure);
    std::fs::write(file, &page)?;
    std::fs::write(file.with_extension("svg"), chart::draw(&bars(&page)))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_changes_only_its_own_numbers_and_only_rates_are_drawn() {
        let page = "Before\n| `a` | Work | Peer | 1/s | 1/s | 1.00 |\n\nAfter\n";
        let rate = Figure::new("a", &[2_469_000.0, 1e7], "x", &[12_345.0, 1e6]);
        let time = Figure::new("b", &[0.62], "the limit", &[1000.0]).unit("ms");
        let page = filled(&filled(page, &rate), &time);
        assert_eq!(
            page,
            "Before\n| `a` | Work | Peer | 2,470,000/s | 12,300/s | 10.0 (10.0–200) |\n\
             | `b` | b | the limit | 0.62 ms | 1,000 ms | 0.00 |\n\nAfter\n"
        );
        let drawn = Vec::from_iter(bars(&page).iter().map(|it| (it.work, it.ratio)));
        assert_eq!(drawn, [("Work", 10.0)]);
    }
}
