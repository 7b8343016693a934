//! What is left to read of one partition. No I/O happens here.

use std::collections::VecDeque;
use std::ops::Range;

pub(super) struct Cursor {
    /// Sorted, disjoint, and none of them empty.
    spans: VecDeque<Range<i64>>,
}

impl Cursor {
    /// `spans` must be sorted and disjoint.
    pub(super) fn new(spans: impl Iterator<Item = Range<i64>>) -> Self {
        let spans = spans.filter(|span| !span.is_empty()).collect();
        Self { spans }
    }

    /// From the next offset that is wanted to the end of the last span, unless nothing is left.
    pub(super) fn rest(&self) -> Option<Range<i64>> {
        Some(self.spans.front()?.start..self.spans.back()?.end)
    }

    pub(super) fn offsets(&self) -> u64 {
        let lengths = self.spans.iter().map(|span| span.end.abs_diff(span.start));
        lengths.sum()
    }

    /// Notes that nothing before `offset` is still to come, and says whether that is news.
    pub(super) fn reach(&mut self, offset: i64) -> bool {
        let mut moved = false;
        while let Some(span) = self.spans.front_mut().filter(|span| span.start < offset) {
            moved = true;
            span.start = offset;
            if span.end <= offset {
                self.spans.pop_front();
            }
        }
        moved
    }

    /// Moves past a record, and says whether it is wanted.
    pub(super) fn take(&mut self, offset: i64) -> bool {
        self.reach(offset);
        self.reach(offset.saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn just_the_records_within_the_spans_are_taken_and_each_once(
            mut edges in vec(0..60_i64, 0..10),
            log in btree_set(0..60_i64, 0..40),
        ) {
            edges.sort_unstable();
            let spans: Vec<_> = edges.chunks_exact(2).map(|edge| edge[0]..edge[1]).collect();
            let mut cursor = Cursor::new(spans.iter().cloned());
            for offset in log {
                let wanted = spans.iter().any(|span| span.contains(&offset));
                prop_assert_eq!(cursor.take(offset), wanted);
                prop_assert!(!cursor.take(offset));
                let more = spans.iter().any(|span| span.clone().any(|later| later > offset));
                prop_assert_eq!(cursor.rest().is_some(), more);
            }
        }
    }
}
