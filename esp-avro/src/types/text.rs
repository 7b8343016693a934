//! Strings, bytes and UUIDs. `Vec<u8>` is with the other vectors.

use std::borrow::Cow;

use bytes::Bytes;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::binary::{Input, Output};
use crate::resolve::Step;
use crate::schema::{Builder, Logical, NodeId, Primitive};
use crate::{Data, Error};

impl Data for String {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        Ok(schema.primitive(Primitive::String))
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        out.bytes(value.as_bytes());
        Ok(())
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        input.string().map(str::to_owned)
    }

    fn avro_id(value: &Self) -> Option<Cow<'_, str>> {
        Some(value.into())
    }

    show_with_debug!();
}

impl Data for Bytes {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        Ok(schema.primitive(Primitive::Bytes))
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        out.bytes(value);
        Ok(())
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        input.bytes().map(Self::copy_from_slice)
    }

    show_with_debug!();
}

impl<const N: usize> Data for [u8; N] {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        schema.fixed::<N>()
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        out.fixed(value);
        Ok(())
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        input.array()
    }

    show_with_debug!();
}

impl Data for Uuid {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        Ok(schema.logical(Primitive::String, Logical::Uuid))
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        let mut text = [0; Hyphenated::LENGTH];
        value.hyphenated().encode_lower(&mut text);
        out.bytes(&text);
        Ok(())
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        Self::try_parse_ascii(input.bytes()?).map_err(|_| Error::datum("a string is not a UUID"))
    }

    #[inline]
    fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
        match step {
            Step::FromFixedUuid => input.array().map(Self::from_bytes),
            _ => Err(Step::misapplied()),
        }
    }

    fn avro_id(value: &Self) -> Option<Cow<'_, str>> {
        Some(value.to_string().into())
    }

    show_with_debug!();
}
