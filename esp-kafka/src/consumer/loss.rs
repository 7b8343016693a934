//! Whether the offset that a partition should go on from is still in its log. No I/O happens here.

use std::ops::Range;

use esp_core::{Error, ErrorKind};

/// Where a partition should go on from.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Expected {
    /// The group's offset has not been looked up.
    #[default]
    Unknown,
    /// The group has no offset, so it has nothing to lose.
    Anything,
    /// Reading is yet to begin, or to begin again.
    Start(i64),
    /// All before this has been read.
    Next(i64),
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) expected: Expected,
    /// librdkafka has reset the partition, and we have yet to find out what that cost.
    pub(super) was_reset: bool,
}

impl Place {
    pub(super) fn distrust_position(&mut self) {
        if let Expected::Next(next) = self.expected {
            self.expected = Expected::Start(next);
        }
    }

    /// Whether a record at `offset` is in order, with no need to ask the cluster. Compaction and
    /// transactions leave gaps, far too many to ask about each.
    pub(super) fn admits(self, offset: i64) -> bool {
        match self.expected {
            Expected::Unknown => false,
            Expected::Anything => true,
            Expected::Start(start) => offset == start,
            Expected::Next(next) => offset == next || !self.was_reset,
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Loss {
    /// These offsets were removed before they were read.
    Removed(Range<i64>),
    /// The log has been replaced or cut back.
    BeyondEnd { offset: i64, end: i64 },
}

impl Loss {
    pub(super) fn of(offset: i64, log: &Range<i64>) -> Option<Self> {
        let end = log.end;
        if offset < log.start {
            return Some(Self::Removed(offset..log.start));
        }
        (offset > end).then_some(Self::BeyondEnd { offset, end })
    }

    pub(super) fn describe(&self, topic: &str, partition: i32) -> String {
        match self {
            Self::Removed(Range { start, end }) => format!(
                "offsets {start} to {} of `{topic}` partition {partition} were removed from the \
                 log before this group read them",
                end - 1
            ),
            Self::BeyondEnd { offset, end } => format!(
                "this group is at offset {offset} of `{topic}` partition {partition}, but the log \
                 ends at {end}: the topic was created again or cut back"
            ),
        }
    }

    pub(super) fn error(&self, topic: &str, partition: i32) -> Error {
        let message = format!(
            "{}; recover what is missing from the topic's owner, then reset the group's offset to \
             the earliest, or go on without it with `Kafka::danger_skip_lost_offsets`",
            self.describe(topic, partition)
        );
        Error::new(ErrorKind::NotFound, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_of_the_log_are_within_it() {
        let losses = [4, 5, 9, 10].map(|offset| Loss::of(offset, &(5..9)));
        let beyond = Loss::BeyondEnd { offset: 10, end: 9 };
        assert_eq!(
            losses,
            [Some(Loss::Removed(4..5)), None, None, Some(beyond)]
        );
    }
}
