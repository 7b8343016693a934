//! What one side says of one subject.

use std::fmt;

use chrono::{DateTime, Utc};
use esp_core::Metadata;

use super::comparable::{Comparable, Digest};

/// What one side says of one subject. It keeps a digest of the value, and never shows it.
#[derive(Clone)]
#[must_use]
pub struct State {
    pub(super) subject: String,
    /// `None` if the subject was removed.
    pub(super) digest: Option<Digest>,
    pub(super) sequence: Option<u64>,
    pub(super) sequence_epoch: u32,
    pub(super) changed_at: Option<DateTime<Utc>>,
}

impl State {
    /// A subject that has this value. For several fields, give a tuple.
    pub fn new(subject: impl fmt::Display, value: impl Comparable) -> Self {
        Self {
            digest: Some(value.digest()),
            ..Self::removed(subject)
        }
    }

    /// A subject that is gone. It agrees with a side that does not list the subject, and its
    /// time lets a deletion be in flight.
    pub fn removed(subject: impl fmt::Display) -> Self {
        Self {
            subject: subject.to_string(),
            digest: None,
            sequence: None,
            sequence_epoch: 0,
            changed_at: None,
        }
    }

    /// Gives the subject's version. Both sides must count in the same way, and count a removal.
    pub fn sequence(self, sequence: impl Into<Option<u64>>) -> Self {
        Self {
            sequence: sequence.into(),
            ..self
        }
    }

    /// Gives the [epoch](esp_core::Draft::sequence_epoch) in which its sequence counts, by default 0.
    pub fn sequence_epoch(self, epoch: u32) -> Self {
        Self {
            sequence_epoch: epoch,
            ..self
        }
    }

    /// Says when the owner made this change. A copy gives its event's time, and not the time of
    /// handling, or an old event that was wrongly applied just now would pass as in flight.
    pub fn changed_at(self, time: impl Into<Option<DateTime<Utc>>>) -> Self {
        Self {
            changed_at: time.into(),
            ..self
        }
    }

    /// Takes the sequence, its epoch and the recorded time of the event that led to this state.
    pub fn as_of(self, event: &Metadata) -> Self {
        self.sequence(event.sequence())
            .sequence_epoch(event.sequence_epoch())
            .changed_at(event.recorded_at())
    }
}

/// Leaves out the digest, from which a value with few possibilities can be guessed.
impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("subject", &self.subject)
            .field("removed", &self.digest.is_none())
            .field("sequence", &self.sequence)
            .field("sequence_epoch", &self.sequence_epoch)
            .field("changed_at", &self.changed_at)
            .finish_non_exhaustive()
    }
}
