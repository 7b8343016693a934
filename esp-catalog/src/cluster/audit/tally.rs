//! Counting records by what they have in common.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use esp_core::transport::Position;

const MAX_LINES: usize = 10;
const MAX_QUOTED_CHARS: usize = 200;

/// How many records had each trait, and one place to look. It grows no larger than the sample.
#[derive(Debug, Default)]
pub(super) struct Tally(BTreeMap<String, (u64, Position)>);

impl Tally {
    pub(super) fn add(&mut self, what: impl Into<String>, position: Position) {
        let (count, example) = self.0.entry(what.into()).or_insert((0, position));
        *count += 1;
        // Partitions are read side by side, and the same log must give the same report.
        let rank = |at: Position| (at.partition(), Reverse(at.offset()));
        if rank(position) < rank(*example) {
            *example = position;
        }
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The commonest first.
    pub(super) fn evidence(&self, sampled: u64) -> Vec<String> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(_, (count, _))| Reverse(*count));
        let lines = all.iter().take(MAX_LINES).map(|(what, (count, example))| {
            let (partition, offset) = (example.partition(), example.offset());
            format!(
                "{what}: {count} of {sampled} records, as at partition {partition} offset {offset}"
            )
        });
        let more = all.len().saturating_sub(MAX_LINES);
        lines
            .chain((more > 0).then(|| format!("and {more} more")))
            .collect()
    }
}

/// An attribute's value, which is anybody's text.
pub(super) fn quoted(text: &str) -> String {
    format!(
        "{:?}",
        text.chars().take(MAX_QUOTED_CHARS).collect::<String>()
    )
}
