//! `()`, `Option` and `Box`.

use std::borrow::Cow;
use std::fmt;

use crate::binary::{Input, Output};
use crate::resolve::{Step, StepId};
use crate::schema::{Builder, NodeId, Primitive};
use crate::{Data, Error};

impl Data for () {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        Ok(schema.primitive(Primitive::Null))
    }

    fn avro_encode((): &Self, _: &mut Output<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn avro_decode(_: &mut Input<'_>) -> Result<Self, Error> {
        Ok(())
    }

    fn avro_absent() -> Result<Self, Error> {
        Ok(())
    }

    show_with_debug!();
}

impl<S, T: Data<S>> Data<S> for Option<T> {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        let inner = T::avro_describe(schema)?;
        schema.optional(inner)
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        Self::avro_encode_branch(value, 0, out)
    }

    #[inline]
    fn avro_encode_branch(value: &Self, first: usize, out: &mut Output<'_>) -> Result<(), Error> {
        match value {
            Some(value) => return T::avro_encode_branch(value, first + 1, out),
            None => out.index(first),
        }
        Ok(())
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        Self::avro_decode_branch(input.index()?, StepId::SAME, input)
    }

    #[inline]
    fn avro_decode_branch(
        index: usize,
        step: StepId,
        input: &mut Input<'_>,
    ) -> Result<Self, Error> {
        match index.checked_sub(1) {
            Some(index) => T::avro_decode_branch(index, step, input).map(Some),
            None => Ok(None),
        }
    }

    #[inline]
    fn avro_absent() -> Result<Self, Error> {
        Ok(None)
    }

    fn avro_id(value: &Self) -> Option<Cow<'_, str>> {
        T::avro_id(value.as_ref()?)
    }

    fn avro_show(value: &Self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = (value.as_ref()).map(|value| fmt::from_fn(|f| T::avro_show(value, f)));
        fmt::Debug::fmt(&shown, f)
    }
}

impl<S, T: Data<S>> Data<S> for Box<T> {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        T::avro_describe(schema)
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        T::avro_encode(value, out)
    }

    #[inline]
    fn avro_encode_branch(value: &Self, first: usize, out: &mut Output<'_>) -> Result<(), Error> {
        T::avro_encode_branch(value, first, out)
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        T::avro_decode(input).map(Self::new)
    }

    #[inline]
    fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
        T::avro_convert(step, input).map(Self::new)
    }

    #[inline]
    fn avro_decode_branch(
        index: usize,
        step: StepId,
        input: &mut Input<'_>,
    ) -> Result<Self, Error> {
        T::avro_decode_branch(index, step, input).map(Self::new)
    }

    #[inline]
    fn avro_absent() -> Result<Self, Error> {
        T::avro_absent().map(Self::new)
    }

    fn avro_id(value: &Self) -> Option<Cow<'_, str>> {
        T::avro_id(value)
    }

    fn avro_show(value: &Self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::avro_show(value, f)
    }
}
