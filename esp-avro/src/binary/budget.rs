//! The limits that writing and reading share, so that whatever is written can be read.

use crate::error::Cause;
use crate::{Error, Limits};

#[derive(Clone)]
pub(super) struct Budget {
    limits: Limits,
    depth: usize,
    empty_values: usize,
}

impl Budget {
    #[inline]
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            limits: *limits,
            depth: 0,
            empty_values: 0,
        }
    }

    #[inline]
    pub(super) fn enter(&mut self) -> Result<(), Error> {
        if self.depth >= self.limits.max_depth() {
            return Err(Cause::TooDeep(self.limits.max_depth()).into());
        }
        self.depth += 1;
        Ok(())
    }

    #[inline]
    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Counts a value that took no bytes. All other work is bounded by the datum's length times
    /// its depth.
    pub(super) fn count_empty(&mut self, datum_len: usize) -> Result<(), Error> {
        let limit = self.limits.max_empty_values();
        if self.empty_values >= limit.saturating_add(datum_len) {
            return Err(Cause::TooManyEmpty(limit).into());
        }
        self.empty_values += 1;
        Ok(())
    }
}
