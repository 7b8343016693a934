//! The trait between a Rust type and its Avro form.

use std::borrow::Cow;
use std::fmt;

use crate::Error;
use crate::binary::{Input, Output};
use crate::resolve::{Step, StepId};
use crate::schema::{Builder, NodeId};

/// A type that can be an event's content, or part of it.
///
/// Implement it with `#[derive(Data)]`; its methods are private to the derive. Integers, floats,
/// `bool`, `String`, bytes, `Uuid`, chrono's dates and times, `Option`, `Vec`, `Box` and maps with
/// `String` keys have it already.
///
/// Leave the parameter out. It carries a field's `scale` and `precision` to the `Decimal` inside
/// it, so that a decimal with no scale does not compile. Likewise it carries `person` to a
/// [`Personal`](crate::Personal).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be event data here",
    label = "this type has no Avro form, or the field's `scale` does not suit it",
    note = "for a type of your own, add `#[derive(Data)]` and `#[data(name = \"com.acme.Name\")]`",
    note = "a field that holds a `Decimal` needs `scale = N`, and no other field may have it",
    note = "a field that holds a `Personal` needs `person = ..`, naming the field with that person's id"
)]
pub trait Data<Scale = ()>: Sized + Send + Sync + 'static {
    /// Adds this type to a schema.
    #[doc(hidden)]
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error>;

    #[doc(hidden)]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error>;

    /// Decodes what was written with this type's own schema.
    #[doc(hidden)]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error>;

    /// Formats as `Debug` does, leaving out what is sensitive.
    #[doc(hidden)]
    fn avro_show(value: &Self, f: &mut fmt::Formatter<'_>) -> fmt::Result;

    /// Decodes what was written with another schema. The default serves unions.
    #[doc(hidden)]
    #[inline]
    fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
        match *step {
            Step::Branch { index, step } => Self::avro_decode_branch(index, step, input),
            _ => Err(Step::misapplied()),
        }
    }

    /// Decodes as a plan says. Not for overriding.
    #[doc(hidden)]
    #[inline]
    fn avro_read(step: StepId, input: &mut Input<'_>) -> Result<Self, Error> {
        input.read(step, Self::avro_decode, Self::avro_convert)
    }

    /// Encodes as part of a union, where this type's branches start at `first`. Unions cannot
    /// nest, so a type that is one spreads over several branches; any other takes one.
    #[doc(hidden)]
    #[inline]
    fn avro_encode_branch(value: &Self, first: usize, out: &mut Output<'_>) -> Result<(), Error> {
        out.index(first);
        Self::avro_encode(value, out)
    }

    /// Decodes this type's branch number `index`, counted from its own first.
    #[doc(hidden)]
    #[inline]
    fn avro_decode_branch(
        index: usize,
        step: StepId,
        input: &mut Input<'_>,
    ) -> Result<Self, Error> {
        match index {
            0 => Self::avro_read(step, input),
            _ => Err(Input::bad_index()),
        }
    }

    /// The value of a field that the writer lacks and that declares no default.
    #[doc(hidden)]
    #[inline]
    fn avro_absent() -> Result<Self, Error> {
        Err(Step::misapplied())
    }

    /// Its text as a person's id: a string or an integer, as it is on the wire.
    #[doc(hidden)]
    fn avro_id(_value: &Self) -> Option<Cow<'_, str>> {
        None
    }

    /// With the next method, lets `Vec<u8>` be Avro `bytes` without specialisation.
    #[doc(hidden)]
    #[inline]
    fn avro_as_bytes(_items: &[Self]) -> Option<&[u8]> {
        None
    }

    #[doc(hidden)]
    #[inline]
    fn avro_decode_bytes(_input: &mut Input<'_>) -> Option<Result<Vec<Self>, Error>> {
        None
    }
}
