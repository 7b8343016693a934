//! An event's place among those of its subject.

use std::fmt;

/// A sequence number with its epoch. The epoch decides the order first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence {
    /// Its `espepoch`, or 0.
    pub epoch: i64,
    /// Its `espsequence`.
    pub number: i64,
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.epoch {
            0 => write!(f, "{}", self.number),
            epoch => write!(f, "{} of epoch {epoch}", self.number),
        }
    }
}
