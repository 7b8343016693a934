//! Booleans, integers and floats.

use std::borrow::Cow;

use crate::binary::{Input, Output};
use crate::error::Cause;
use crate::resolve::Step;
use crate::schema::{Builder, NodeId, Primitive};
use crate::{Data, Error};

impl Data for bool {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        Ok(schema.primitive(Primitive::Boolean))
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        out.fixed(&[u8::from(*value)]);
        Ok(())
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        input.boolean()
    }

    show_with_debug!();
}

#[inline]
fn to_long(value: impl TryInto<i64>) -> Result<i64, Error> {
    (value.try_into()).map_err(|_| Cause::OutOfRange("Avro's long, which ends at 2^63 - 1").into())
}

macro_rules! integer {
    ($type:ty, $primitive:ident $(, $more:item)*) => {
        impl Data for $type {
            fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
                Ok(schema.primitive(Primitive::$primitive))
            }

            #[inline]
            fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
                out.long(to_long(*value)?);
                Ok(())
            }

            #[inline]
            fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
                input.integer(stringify!($type))
            }

            fn avro_id(value: &Self) -> Option<Cow<'_, str>> {
                Some(value.to_string().into())
            }

            show_with_debug!();

            $($more)*
        }
    };
}

integer!(i8, Int);
integer!(i16, Int);
integer!(i32, Int);
integer!(i64, Long);
integer!(
    u8,
    Int,
    #[inline]
    fn avro_as_bytes(items: &[Self]) -> Option<&[u8]> {
        Some(items)
    },
    #[inline]
    fn avro_decode_bytes(input: &mut Input<'_>) -> Option<Result<Vec<Self>, Error>> {
        Some(input.bytes().map(<[u8]>::to_vec))
    }
);
integer!(u16, Int);
integer!(u32, Long);
integer!(u64, Long);

macro_rules! float {
    ($type:ty, $primitive:ident) => {
        impl Data for $type {
            fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
                Ok(schema.primitive(Primitive::$primitive))
            }

            #[inline]
            fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
                out.fixed(&value.to_le_bytes());
                Ok(())
            }

            #[inline]
            fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
                input.array().map(Self::from_le_bytes)
            }

            #[inline]
            fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
                match step {
                    // The specification's promotion: to the nearest float.
                    Step::FromInteger => input.long().map(|integer| integer as Self),
                    Step::FromFloat => f32::avro_decode(input).map(Self::from),
                    _ => Err(Step::misapplied()),
                }
            }

            show_with_debug!();
        }
    };
}

float!(f32, Float);
float!(f64, Double);
