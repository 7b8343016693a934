//! How far one partition's offset may move.

use std::collections::BTreeMap;

use esp_core::__private::positions::Anchor;

use super::bound::Load;

/// The unfinished records of a partition. Finished ones take no room, however many pile up behind
/// one that is stuck.
#[derive(Debug, Default)]
pub(super) struct Offsets {
    /// Each with its timestamp. An offset has two records if the log was cut back and rewritten
    /// while we held the first.
    unfinished: BTreeMap<i64, (Load, i64)>,
    pub(super) first_delivered: Option<i64>,
    last_read: Option<Anchor>,
    load: Load,
    after_last: Option<i64>,
    reported: Option<i64>,
}

impl Offsets {
    /// Notes a delivery, and returns the load that it adds.
    pub(super) fn deliver(&mut self, record: Anchor, bytes: usize) -> Load {
        let (Anchor { offset, time }, added) = (record, Load { records: 1, bytes });
        self.unfinished
            .entry(offset)
            .or_insert((Load::default(), time))
            .0 += added;
        self.first_delivered.get_or_insert(offset);
        self.last_read = Some(record);
        self.load += added;
        self.after_last = Some(offset.saturating_add(1));
        added
    }

    /// Notes a record that was finished before this reader began.
    pub(super) fn pass_over(&mut self, record: Anchor) {
        self.last_read = Some(record);
    }

    /// The record at which a successor should start, or else the last one before that.
    pub(super) fn anchor(&self) -> Option<Anchor> {
        let first_unfinished = self.unfinished.first_key_value();
        let first_unfinished =
            first_unfinished.map(|(&offset, &(_, time))| Anchor { offset, time });
        first_unfinished.or(self.last_read)
    }

    /// Notes that nothing more will be delivered below `offset`.
    pub(super) fn pass_to(&mut self, offset: i64) {
        self.after_last = self.after_last.max(Some(offset));
    }

    /// Notes that a delivery is finished, and returns the load that this frees.
    pub(super) fn finish(&mut self, offset: i64) -> Load {
        let (mut freed, time) = self.unfinished.remove(&offset).unwrap_or_default();
        if freed.records > 1 {
            let (records, bytes) = (freed.records - 1, freed.bytes);
            self.unfinished
                .insert(offset, (Load { records, bytes }, time));
            freed = Load {
                records: 1,
                bytes: 0,
            };
        }
        self.load -= freed;
        freed
    }

    pub(super) fn load(&self) -> Load {
        self.load
    }

    /// Where a successor should start.
    pub(super) fn resume_at(&self) -> Option<i64> {
        let first_unfinished = self.unfinished.keys().next().copied();
        first_unfinished.into_iter().chain(self.after_last).min()
    }

    /// The same, if that is further on than when last asked.
    pub(super) fn advance(&mut self) -> Option<i64> {
        let resume_at = self.resume_at();
        if resume_at <= self.reported {
            return None;
        }
        self.reported = resume_at;
        resume_at
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    proptest! {
        // A step of more than one is a gap left by compaction or a transaction marker. A step of
        // less than one is a log that was cut back.
        #[test]
        fn the_offset_only_advances_and_never_to_beyond_unfinished_work(
            steps in prop::collection::vec((-2..6_i64, any::<Option<Index>>()), 1..200),
        ) {
            let mut offsets = Offsets::default();
            let (mut last, mut held, mut committed) = (1000, Vec::new(), None);
            for (step, finished) in steps {
                last += step;
                offsets.deliver(Anchor { offset: last, time: 0 }, 10);
                held.push(last);
                if let Some(index) = finished {
                    offsets.finish(held.swap_remove(index.index(held.len())));
                }
                if let Some(offset) = offsets.advance() {
                    prop_assert!(Some(offset) > committed);
                    prop_assert!(offset <= last + 1 && held.iter().all(|&held| offset <= held));
                    committed = Some(offset);
                }
                prop_assert_eq!(offsets.load().records, held.len());
            }

            for offset in held {
                offsets.finish(offset);
            }
            prop_assert!(offsets.advance().or(committed) > Some(last));
            prop_assert_eq!(offsets.load(), Load::default());
        }
    }
}
