//! Reading Avro's primitives and blocks from bytes that nobody has checked.

use super::budget::Budget;
use crate::error::Cause;
use crate::resolve::Step;
use crate::schema::Model;
use crate::{Error, Limits};

/// What is left of a datum, with the schema it was written in and the plan for reading it.
#[derive(Clone)]
pub struct Input<'a> {
    rest: &'a [u8],
    datum_len: usize,
    budget: Budget,
    writer: &'a Model,
    pub(super) steps: &'a [Step],
}

/// Where an item stands in its array.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub(crate) index: usize,
    /// How many items the block says are left, with this one. It may be a lie.
    pub(crate) declared: usize,
}

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn new(datum: &'a [u8], writer: &'a Model, limits: &Limits) -> Self {
        Self {
            rest: datum,
            datum_len: datum.len(),
            budget: Budget::new(limits),
            writer,
            steps: &[],
        }
    }

    #[inline]
    pub(crate) fn with_steps(self, steps: &'a [Step]) -> Self {
        Self { steps, ..self }
    }

    #[inline]
    pub(crate) fn writer(&self) -> &'a Model {
        self.writer
    }

    #[inline]
    pub(crate) fn remaining(&self) -> usize {
        self.rest.len()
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

    /// Charges for the value just read if it took no bytes; `before` is what remained before it.
    #[inline]
    pub(crate) fn charge_if_empty(&mut self, before: usize) -> Result<(), Error> {
        if self.rest.len() == before {
            self.budget.count_empty(self.datum_len)?;
        }
        Ok(())
    }

    /// Reads the position of a symbol or a branch.
    #[inline]
    pub fn index(&mut self) -> Result<usize, Error> {
        usize::try_from(self.long()?).map_err(|_| Self::bad_index())
    }

    /// The error for a position that the schema does not have.
    #[cold]
    #[must_use]
    pub fn bad_index() -> Error {
        Error::datum("the datum picks a union branch or enum symbol that its schema lacks")
    }

    #[inline]
    pub(crate) fn choose<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, Error> {
        choices.get(self.index()?).ok_or_else(Self::bad_index)
    }

    #[inline]
    pub(crate) fn long(&mut self) -> Result<i64, Error> {
        let bits = match self.rest {
            [byte @ 0..0x80, rest @ ..] => {
                self.rest = rest;
                u64::from(*byte)
            }
            _ => self.long_varint()?,
        };
        Ok((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed())
    }

    fn long_varint(&mut self) -> Result<u64, Error> {
        let mut bits = 0;
        for (at, &byte) in self.rest.iter().take(10).enumerate() {
            if at == 9 && byte > 1 {
                return Err(Error::datum("an integer has more than 64 bits"));
            }
            bits |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.rest = &self.rest[at + 1..];
                return Ok(bits);
            }
        }
        Err(truncated())
    }

    /// Reads an `int` or a `long` into a type that may be narrower, whose name is `name`.
    #[inline]
    pub(crate) fn integer<T: TryFrom<i64>>(&mut self, name: &'static str) -> Result<T, Error> {
        T::try_from(self.long()?).map_err(|_| Cause::OutOfRange(name).into())
    }

    #[inline]
    pub(crate) fn boolean(&mut self) -> Result<bool, Error> {
        match self.array()? {
            [0] => Ok(false),
            [1] => Ok(true),
            _ => Err(Error::datum("a boolean is neither 0 nor 1")),
        }
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(truncated)?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub(crate) fn fixed(&mut self, size: usize) -> Result<&'a [u8], Error> {
        self.rest.split_off(..size).ok_or_else(truncated)
    }

    #[inline]
    fn length(&mut self) -> Result<usize, Error> {
        usize::try_from(self.long()?)
            .ok()
            .filter(|length| *length <= self.rest.len())
            .ok_or_else(|| Error::datum("a length is negative or runs past the end of the datum"))
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], Error> {
        let length = self.length()?;
        self.fixed(length)
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Result<&'a str, Error> {
        str::from_utf8(self.bytes()?).map_err(|_| Error::datum("a string is not UTF-8"))
    }

    /// Fails unless the whole datum was read.
    #[inline]
    pub(crate) fn finish(&self) -> Result<(), Error> {
        match self.remaining() {
            0 => Ok(()),
            _ => Err(Error::datum("the datum has trailing bytes")),
        }
    }

    /// Calls `read` for each item of an array.
    #[inline]
    pub(crate) fn items(
        &mut self,
        mut read: impl FnMut(Position, &mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.blocks(|at, input| read(at, input).map_err(|error| error.in_item(at.index)))
    }

    /// Calls `read` for each value of a map, with its key.
    #[inline]
    pub(crate) fn entries(
        &mut self,
        mut read: impl FnMut(&'a str, &mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.blocks(|_, input| {
            let key = input.string().map_err(Error::in_any_item)?;
            read(key, input).map_err(Error::in_any_item)
        })
    }

    #[inline]
    fn blocks(
        &mut self,
        mut read: impl FnMut(Position, &mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.enter()?;
        let mut index = 0;
        loop {
            let count = self.long()?;
            if count == 0 {
                self.leave();
                return Ok(());
            }
            // A negative count is followed by the block's size in bytes. Some readers jump by it
            // and others count items, so a block on which the two disagree has no one meaning.
            let end = match count {
                ..0 => Some(self.length().map(|size| self.rest.len() - size)?),
                _ => None,
            };
            let count = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
            for declared in (1..=count).rev() {
                let before = self.rest.len();
                read(Position { index, declared }, self)?;
                self.charge_if_empty(before)?;
                index += 1;
            }
            if end.is_some_and(|end| end != self.rest.len()) {
                return Err(Error::datum("a block is not of the size that it declares"));
            }
        }
    }
}

#[cold]
fn truncated() -> Error {
    Error::datum("the datum ends too early")
}
