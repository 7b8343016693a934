//! Whether the offset that a partition should go on from is still in its log. No I/O happens here.

use std::ops::Range;

use esp_core::__private::positions::Anchor;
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

#[derive(Debug, Default)]
pub(super) struct Place {
    pub(super) expected: Expected,
    /// librdkafka has reset the partition, and we have yet to find out what that cost.
    pub(super) was_reset: bool,
    /// A record that was stored with the position, and has yet to be read again.
    pub(super) anchor: Option<Anchor>,
    pub(super) last_admitted: Option<Anchor>,
    /// A loss that the log's bounds would not show, and that is yet to be dealt with.
    pub(super) loss: Option<Loss>,
    /// Whether the position is one that only the database has, and is yet to be borne out. Kafka
    /// drops a group's offsets with their topic, so a log that then differs is a new topic's.
    pub(super) is_unknown_to_kafka: bool,
    /// Where the next account of this partition is to begin, whatever is stored, and why.
    pub(super) restart: Option<(i64, String)>,
}

impl Place {
    pub(super) fn distrust_position(&mut self) {
        if let Expected::Next(next) = self.expected {
            self.expected = Expected::Start(next);
        }
    }

    /// Notes what a record shows of the log. If it is from before where reading should be, this
    /// gives the offset to fetch instead.
    ///
    /// librdkafka goes back without a word after a truncation. But it also goes back to the log's
    /// start if a seek or a pause overtook its look-up of that offset. Only the anchor tells which.
    pub(super) fn inspect(&mut self, record: Anchor) -> Option<i64> {
        if matches!(self.expected, Expected::Next(next) if record.offset < next) {
            self.distrust_position();
            self.anchor = self.last_admitted;
        }
        let anchor = self.anchor.take_if(|anchor| anchor.offset <= record.offset);
        if anchor.is_some_and(|it| it.offset == record.offset && it != record) {
            let offset = record.offset;
            self.loss.get_or_insert(Loss::Rewritten { offset });
        }
        let Expected::Start(start) = self.expected else {
            return None;
        };
        let wanted = self.anchor.map_or(start - 1, |anchor| anchor.offset);
        (anchor.is_none() && record.offset < wanted).then_some(wanted)
    }

    /// Whether a record at `offset` is in order, with no need to ask the cluster. Compaction and
    /// transactions leave gaps, far too many to ask about each.
    pub(super) fn admits(&self, offset: i64) -> bool {
        match self.expected {
            _ if self.loss.is_some() => false,
            Expected::Unknown => false,
            Expected::Anything => true,
            Expected::Start(start) => offset == start,
            Expected::Next(next) => offset == next || !self.was_reset,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Loss {
    /// These offsets were removed before they were read.
    Removed(Range<i64>),
    /// The log has been replaced or cut back.
    BeyondEnd { offset: i64, end: i64 },
    /// The same, and it has since grown again.
    Rewritten { offset: i64 },
    /// The topic is another one of the same name.
    Remade,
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
                 log before this group read them, or before its database forgot them",
                end - 1
            ),
            Self::BeyondEnd { offset, end } => format!(
                "this group is at offset {offset} of `{topic}` partition {partition}, but the log \
                 ends at {end}: the topic was created again or cut back"
            ),
            Self::Rewritten { offset } => format!(
                "offset {offset} of `{topic}` partition {partition} is no longer the record that \
                 this group read there: the topic was created again or cut back"
            ),
            Self::Remade => format!(
                "`{topic}` was deleted and created again, so what this group had not read of the \
                 old partition {partition} is gone"
            ),
        }
    }

    pub(super) fn error(&self, topic: &str, partition: i32) -> Error {
        let message = format!(
            "{}; recover what is missing from the topic's owner, then move the group to the \
             earliest offset with `esp positions`, or go on without it with `Kafka::danger_skip_lost_offsets`",
            self.describe(topic, partition)
        );
        Error::new(ErrorKind::NotFound, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_rewritten_if_it_has_another_record_at_the_anchor() {
        let loss = |expected, offset, time| {
            let anchor = Some(Anchor { offset: 4, time: 1 });
            let mut place = Place {
                expected,
                anchor,
                ..Place::default()
            };
            place.inspect(Anchor { offset, time });
            place.loss
        };
        let rewritten = |offset| Some(Loss::Rewritten { offset });
        assert_eq!(loss(Expected::Start(5), 4, 1), None);
        assert_eq!(loss(Expected::Start(5), 4, 2), rewritten(4));
        // Compaction may have removed the anchor.
        assert_eq!(loss(Expected::Start(5), 5, 2), None);
        assert_eq!(loss(Expected::Next(9), 9, 2), None);
    }

    #[test]
    fn a_client_that_goes_back_is_sent_to_the_last_record_which_tells_whether_the_log_changed() {
        for (time, loss) in [(1, None), (2, Some(Loss::Rewritten { offset: 8 }))] {
            let mut place = Place {
                expected: Expected::Next(9),
                last_admitted: Some(Anchor { offset: 8, time: 1 }),
                ..Place::default()
            };
            assert_eq!(place.inspect(Anchor { offset: 0, time: 0 }), Some(8));
            assert_eq!((place.expected, &place.loss), (Expected::Start(9), &None));
            assert_eq!(place.inspect(Anchor { offset: 8, time }), None);
            assert_eq!(place.loss, loss);
        }
    }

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
