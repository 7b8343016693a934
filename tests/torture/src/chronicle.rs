//! What the supervisor did and saw, as far as a verdict depends on it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// Microseconds since 1970. All processes of a run read one clock.
pub type Time = i64;

/// The unit of [`Time`], a million times.
pub const SECOND: Time = 1_000_000;

/// The present.
pub fn now() -> Time {
    chrono::Utc::now().timestamp_micros()
}

/// Where a record stands in its topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// Its partition.
    pub partition: i32,
    /// Its offset there.
    pub offset: i64,
}

/// An offset for each partition of a topic.
pub type Offsets = BTreeMap<i32, i64>;

impl Place {
    pub(crate) fn is_below(self, offsets: &Offsets) -> bool {
        (offsets.get(&self.partition)).is_some_and(|&offset| self.offset < offset)
    }
}

/// A failover or a restore: the database went back in time.
#[derive(Debug, Clone)]
pub struct Setback {
    /// The new server has all that was committed before this.
    pub safe: Time,
    /// The old server had ended by this.
    pub down: Time,
    /// Workers could reach the new server from this on.
    pub back: Time,
    /// The executors' committed offsets in the rulings, between `down` and `back`.
    pub committed: Offsets,
    /// The ends of the outcomes' partitions, likewise.
    pub announced: Offsets,
}

impl Setback {
    /// Whether it may have undone a commit that was made at some time in `span`.
    pub(crate) fn may_undo(&self, span: &Range<Time>) -> bool {
        span.start <= self.down && self.safe <= span.end
    }
}

/// A time in which a process could not use the database.
#[derive(Debug, Clone)]
pub struct Absence {
    /// Which one was frozen. With none, all were cut off or the database was down.
    pub process: Option<String>,
    /// From when to when.
    pub span: Range<Time>,
}

/// The faults that let a promise lapse.
#[derive(Debug, Clone, Default)]
pub struct Chronicle {
    /// In order of time.
    pub setbacks: Vec<Setback>,
    /// Freezes, cuts and outages.
    pub absences: Vec<Absence>,
    /// When each worker that was killed or stopped had ended, by its name.
    pub ends: HashMap<String, Time>,
    /// When the executors' offsets were reset by hand, and to what.
    pub resets: Vec<(Time, Offsets)>,
}

impl Chronicle {
    pub(crate) fn may_have_undone(&self, span: &Range<Time>) -> bool {
        self.setbacks.iter().any(|setback| setback.may_undo(span))
    }
}
