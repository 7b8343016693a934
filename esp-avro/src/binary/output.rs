//! Writing Avro's primitives and blocks.

use super::budget::Budget;
use crate::personal::Found;
use crate::{Error, Limits};

/// The end of a buffer that a datum is being appended to.
pub struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    start: usize,
    budget: Budget,
    /// Collects the encrypted values that are written, if it is set.
    pub(crate) ciphertexts: Option<&'a mut Vec<Found>>,
}

impl<'a> Output<'a> {
    #[inline]
    pub(crate) fn new(buffer: &'a mut Vec<u8>, limits: &Limits) -> Self {
        Self {
            start: buffer.len(),
            buffer,
            budget: Budget::new(limits),
            ciphertexts: None,
        }
    }

    /// Where in the buffer the next byte goes.
    pub(crate) fn position(&self) -> usize {
        self.buffer.len()
    }

    /// Goes into a record, array or map.
    #[inline]
    pub fn enter(&mut self) -> Result<(), Error> {
        self.budget.enter()
    }

    /// Undoes `enter`. An error ends the datum, so it need not be called after one.
    #[inline]
    pub fn leave(&mut self) {
        self.budget.leave();
    }

    /// Writes a length, a count, or the position of a symbol or a branch.
    #[inline]
    pub fn index(&mut self, index: usize) {
        self.varint((index as u64) << 1);
    }

    #[inline]
    pub(crate) fn long(&mut self, value: i64) {
        self.varint(((value << 1) ^ (value >> 63)).cast_unsigned());
    }

    #[inline]
    fn varint(&mut self, mut bits: u64) {
        while bits >= 0x80 {
            self.buffer.push(bits as u8 | 0x80);
            bits >>= 7;
        }
        self.buffer.push(bits as u8);
    }

    #[inline]
    pub(crate) fn fixed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.index(bytes.len());
        self.fixed(bytes);
    }

    /// Writes an array's items or a map's entries as one block.
    #[inline]
    pub(crate) fn block<I: ExactSizeIterator>(
        &mut self,
        items: I,
        mut write: impl FnMut(usize, I::Item, &mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.enter()?;
        if items.len() > 0 {
            self.index(items.len());
        }
        for (index, item) in items.enumerate() {
            let before = self.buffer.len();
            write(index, item, self)?;
            if self.buffer.len() == before {
                self.budget.count_empty(before - self.start)?;
            }
        }
        self.index(0);
        self.leave();
        Ok(())
    }
}
