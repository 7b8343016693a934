//! How the bound on unfinished records is shared among partitions.

use std::ops::{AddAssign, SubAssign};

/// An amount of unfinished work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) records: usize,
    pub(crate) bytes: usize,
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Self) {
        self.records -= other.records;
        self.bytes -= other.bytes;
    }
}

/// A level to stay under, in eighths of what a partition may hold.
#[derive(Debug, Clone, Copy)]
pub(super) enum Level {
    Full = 8,
    /// A full partition that falls to this quickly is busy, not stuck.
    Eased = 7,
    /// A paused partition resumes here, with enough work left to cover the next fetch.
    Half = 4,
}

/// Whether a partition that holds `own`, of the `total` that all `partitions` hold, is under `level`.
///
/// Half of the bound is reserved in equal shares and half goes to whoever comes first. So a busy
/// partition can use more than its share, a stuck one cannot take another's, and the total keeps
/// to the bound.
pub(super) fn is_under(
    level: Level,
    bound: Load,
    partitions: usize,
    own: Load,
    total: Load,
) -> bool {
    let under = |bound: usize, own: usize, total: usize| {
        let share = bound / 2 / partitions.max(1);
        let scaled = |limit: usize| limit.saturating_mul(level as usize).div_ceil(8);
        own == 0 || own < scaled(share) || total < scaled(bound / 2 + share)
    };
    under(bound.records, own.records, total.records) && under(bound.bytes, own.bytes, total.bytes)
}
