//! What has become of the records so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use esp_core::{Reason, Refusal};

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
pub(super) enum Ending {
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

impl Ending {
    /// For a record that is stored among the dead letters.
    pub(super) fn stored(why: &Refusal) -> Self {
        if why.reason() == Reason::Held {
            Self::Held
        } else {
            Self::DeadLetter
        }
    }
}

#[derive(Default)]
pub(super) struct Counters {
    endings: [AtomicU64; 8],
    gaps: AtomicU64,
}

impl Counters {
    pub(super) fn count(&self, ending: Ending) {
        self.endings[ending as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn count_gap(&self) {
        self.gaps.fetch_add(1, Relaxed);
    }

    pub(super) fn read(&self) -> Counts {
        let read = |ending: Ending| self.endings[ending as usize].load(Relaxed);
        Counts {
            handled: read(Ending::Handled),
            duplicates: read(Ending::Duplicate),
            skipped: read(Ending::Skipped),
            dead_letters: read(Ending::DeadLetter),
            held: read(Ending::Held),
            withheld: read(Ending::Withheld),
            stale: read(Ending::Stale),
            gaps: self.gaps.load(Relaxed),
        }
    }
}
