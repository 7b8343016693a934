//! Decoding datums of one writer schema.

use std::fmt;
use std::marker::PhantomData;

use crate::binary::Input;
use crate::resolve::{Plan, StepId};
use crate::{Data, Error, Limits, Schema};

/// Reads a `T` from datums that were written with one schema.
///
/// The two schemas are resolved once, when it is made, so keep one for each writer schema.
pub struct Reader<T> {
    writer: Schema,
    reader: Schema,
    plan: Plan,
    reads: PhantomData<fn() -> T>,
}

impl<T: Data> Reader<T> {
    /// Resolves `writer` against the schema of `T`.
    ///
    /// # Errors
    ///
    /// If `T` has no valid schema, or the two disagree. A disagreement in one branch of a union or
    /// one symbol of an enum is an error only for the datums that use it.
    pub fn new(writer: &Schema) -> Result<Self, Error> {
        let reader = Schema::of::<T>()?;
        let plan = if writer.fingerprint() == reader.fingerprint() {
            Plan::same()
        } else {
            Plan::compile(writer.model(), reader.model())?
        };
        Ok(Self {
            writer: writer.clone(),
            reader,
            plan,
            reads: PhantomData,
        })
    }

    /// Decodes one datum, with no framing.
    ///
    /// # Errors
    ///
    /// If the datum is malformed, has trailing bytes, passes a limit, or holds a value that `T`
    /// cannot hold.
    pub fn read(&self, datum: &[u8], limits: &Limits) -> Result<T, Error> {
        let mut input = self.input(datum, limits);
        let value = T::avro_read(self.plan.root, &mut input)?;
        input.finish()?;
        Ok(value)
    }

    /// The same, with no regard to what follows the datum.
    #[doc(hidden)]
    pub fn read_padded(&self, datum: &[u8], limits: &Limits) -> Result<T, Error> {
        T::avro_read(self.plan.root, &mut self.input(datum, limits))
    }

    #[inline]
    fn input<'a>(&'a self, datum: &'a [u8], limits: &Limits) -> Input<'a> {
        Input::new(datum, self.writer.model(), limits).with_steps(&self.plan.steps)
    }

    /// Names a field of which [`read`](Self::read) would lose something: `T` lacks it and it is not
    /// at its default, or `T` lacks its symbol.
    #[doc(hidden)]
    pub fn unread_field(&self, datum: &[u8], limits: &Limits) -> Result<Option<String>, Error> {
        if self.plan.root == StepId::SAME {
            return Ok(None);
        }
        self.read(datum, limits)?;
        self.search(datum, limits)
    }

    pub(crate) fn unread_field_padded(
        &self,
        datum: &[u8],
        limits: &Limits,
    ) -> Result<Option<String>, Error> {
        self.read_padded(datum, limits)?;
        self.search(datum, limits)
    }

    fn search(&self, datum: &[u8], limits: &Limits) -> Result<Option<String>, Error> {
        if self.plan.root == StepId::SAME {
            return Ok(None);
        }
        let mut input = Input::new(datum, self.writer.model(), limits);
        self.plan.unread_field(self.reader.model(), &mut input)
    }
}

impl<T> fmt::Debug for Reader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("reads", &std::any::type_name::<T>())
            .field("writer", &self.writer)
            .finish_non_exhaustive()
    }
}
