//! An amount of records.

use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Load {
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

impl Load {
    pub(super) const fn new(rows: usize, mebibytes: usize) -> Self {
        let bytes = mebibytes << 20;
        Self { rows, bytes }
    }

    pub(super) fn of_row(bytes: usize) -> Self {
        Self { rows: 1, bytes }
    }

    /// One of `parts` equal shares, which has room for a row at least.
    pub(super) fn share(self, parts: usize) -> Self {
        Self {
            rows: self.rows.div_ceil(parts.max(1)),
            bytes: self.bytes.div_ceil(parts.max(1)),
        }
    }

    pub(super) fn reaches(self, limit: Self) -> bool {
        self.rows >= limit.rows || self.bytes >= limit.bytes
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Self) {
        self.rows -= other.rows;
        self.bytes -= other.bytes;
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        let mut total = Self::default();
        loads.for_each(|load| total += load);
        total
    }
}
