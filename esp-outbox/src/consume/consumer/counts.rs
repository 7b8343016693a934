//! What has become of the records so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use esp_core::{Reason, Refusal, ReplayMode};
use metrics::{Counter, counter};

use crate::telemetry::names;

/// How many records ended in each way, in this process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// A handler ran, and its work committed.
    pub handled: u64,
    /// The inbox already had the event.
    pub duplicates: u64,
    /// The consumer has no handler for the type, takes the event in another major version, or
    /// is replaying other subjects.
    pub skipped: u64,
    /// It became a dead letter.
    pub dead_letters: u64,
    /// It was stored to wait behind a dead letter of its subject.
    pub held: u64,
    /// A replay kept it from a handler that would have had a consequence.
    pub withheld: u64,
    /// It was older than an event that its subject has had, in a product that is read
    /// [in sequence](crate::ConsumerBuilder::in_sequence).
    pub stale: u64,
    /// It came after a [reported](crate::OnGap::Report) gap. It counts under its ending too.
    pub gaps: u64,
}

/// One way for a record to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposition {
    Handled,
    Duplicate,
    Skipped,
    DeadLetter,
    Held,
    Withheld,
    Stale,
    /// A dead letter that another replica took, or that is behind one which failed again.
    NotItsTurn,
}

impl Disposition {
    /// For a record that is stored among the dead letters.
    pub(super) fn stored(why: &Refusal) -> Self {
        if why.reason() == Reason::Held {
            Self::Held
        } else {
            Self::DeadLetter
        }
    }
}

/// The `ending` label of each but the last, in order.
const LABELS: [&str; 7] = [
    "handled",
    "duplicate",
    "skipped",
    "dead-letter",
    "held",
    "withheld",
    "stale",
];

/// The counts, and their metrics. A replay counts under its consumer's name, whatever its inbox's is.
pub(super) struct Counters {
    consumer: String,
    endings: [(AtomicU64, Counter); 7],
    gaps: (AtomicU64, Counter),
    is_live: bool,
}

impl Counters {
    pub(super) fn new(consumer: &str, replay: Option<ReplayMode>) -> Self {
        let name = || consumer.to_owned();
        let of_ending = |ending| match replay {
            None if ending == "withheld" => Counter::noop(),
            None => counter!(names::RECORDS, "consumer" => name(), "ending" => ending),
            Some(mode) => {
                counter!(names::REPLAYED, "consumer" => name(), "mode" => mode.as_str(), "ending" => ending)
            }
        };
        let gaps = replay.map_or_else(
            || counter!(names::GAPS, "consumer" => name()),
            |_| Counter::noop(),
        );
        Self {
            consumer: name(),
            endings: LABELS.map(|ending| (AtomicU64::new(0), of_ending(ending))),
            gaps: (AtomicU64::new(0), gaps),
            is_live: replay.is_none(),
        }
    }

    pub(super) fn count(&self, ending: Disposition) {
        self.endings
            .get(ending as usize)
            .into_iter()
            .for_each(add_one);
    }

    pub(super) fn count_gap(&self) {
        add_one(&self.gaps);
    }

    pub(super) fn count_dead_letter(&self, topic: &str, reason: Reason) {
        let labels = [
            ("consumer", self.consumer.clone()),
            ("topic", topic.into()),
            ("reason", reason.as_str().into()),
        ];
        if self.is_live {
            counter!(names::DEAD_LETTERS, &labels).increment(1);
        }
        if self.is_live && violates_contract(reason) {
            counter!(names::VIOLATIONS, &labels).increment(1);
        }
    }

    pub(super) fn read(&self) -> Counts {
        let read = |ending: Disposition| self.endings[ending as usize].0.load(Relaxed);
        Counts {
            handled: read(Disposition::Handled),
            duplicates: read(Disposition::Duplicate),
            skipped: read(Disposition::Skipped),
            dead_letters: read(Disposition::DeadLetter),
            held: read(Disposition::Held),
            withheld: read(Disposition::Withheld),
            stale: read(Disposition::Stale),
            gaps: self.gaps.0.load(Relaxed),
        }
    }
}

fn add_one((count, metric): &(AtomicU64, Counter)) {
    count.fetch_add(1, Relaxed);
    metric.increment(1);
}

/// Whether the fault is in the record, and not in its handler or in when it came.
pub(super) fn violates_contract(reason: Reason) -> bool {
    use Reason::{Exhausted, Held, OutOfSequence, Rejected, TooOld};
    !matches!(reason, Held | TooOld | OutOfSequence | Rejected | Exhausted)
}
