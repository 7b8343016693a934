//! Vectors and maps.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::BuildHasher;

use crate::binary::{Input, Output};
use crate::resolve::{Step, StepId};
use crate::schema::{Builder, Node, NodeId, Primitive};
use crate::{Data, Error};

/// The most that is allocated on the word of a block's count. Beyond it, a vector grows as its
/// items turn out to be there.
const TRUSTED_BYTES: usize = 4096;

impl<S, T: Data<S>> Data<S> for Vec<T> {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        if T::avro_as_bytes(&[]).is_some() {
            return Ok(schema.primitive(Primitive::Bytes));
        }
        let item = T::avro_describe(schema)?;
        Ok(schema.add(Node::Array(item)))
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        if let Some(bytes) = T::avro_as_bytes(value) {
            out.bytes(bytes);
            return Ok(());
        }
        out.block(value.iter(), |index, item, out| {
            T::avro_encode(item, out).map_err(|error| error.in_item(index))
        })
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        T::avro_decode_bytes(input).unwrap_or_else(|| read_items(input, T::avro_decode))
    }

    #[inline]
    fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
        let step = each(step)?;
        read_items(input, |input| T::avro_read(step, input))
    }

    fn avro_show(value: &Self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = (value.iter()).map(|item| fmt::from_fn(|f| T::avro_show(item, f)));
        f.debug_list().entries(items).finish()
    }
}

#[inline]
fn each(step: &Step) -> Result<StepId, Error> {
    match step {
        Step::Each(step) => Ok(*step),
        _ => Err(Step::misapplied()),
    }
}

#[inline]
fn read_items<'a, T>(
    input: &mut Input<'a>,
    read: impl Fn(&mut Input<'a>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let mut items = Vec::new();
    input.items(|at, input| {
        if at.index == 0 {
            let trusted = (TRUSTED_BYTES / size_of::<T>().max(1)).max(1);
            items = Vec::with_capacity(at.declared.min(trusted));
        }
        items.push(read(input)?);
        Ok(())
    })?;
    Ok(items)
}

macro_rules! map_methods {
    ($in_order:expr) => {
        fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
            let value = T::avro_describe(schema)?;
            Ok(schema.add(Node::Map(value)))
        }

        #[inline]
        fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
            out.block($in_order(value), |_, (key, value), out| {
                out.bytes(key.as_bytes());
                T::avro_encode(value, out).map_err(Error::in_any_item)
            })
        }

        #[inline]
        fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
            Self::avro_convert(&Step::Each(StepId::SAME), input)
        }

        #[inline]
        fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
            let step = each(step)?;
            let mut map = Self::default();
            input.entries(|key, input| {
                // Of two entries with one key the last stands, as in Java and Python.
                map.insert(key.to_owned(), T::avro_read(step, input)?);
                Ok(())
            })?;
            Ok(map)
        }

        fn avro_show(value: &Self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            let entries = value.iter();
            let entries = entries.map(|(key, it)| (key, fmt::from_fn(|f| T::avro_show(it, f))));
            f.debug_map().entries(entries).finish()
        }
    };
}

impl<S, T: Data<S>> Data<S> for BTreeMap<String, T> {
    map_methods!(Self::iter);
}

impl<S, T, H> Data<S> for HashMap<String, T, H>
where
    T: Data<S>,
    H: BuildHasher + Default + Send + Sync + 'static,
{
    map_methods!(sorted);
}

/// So that equal maps have equal bytes, by which an action's repeats are known.
fn sorted<T, H>(map: &HashMap<String, T, H>) -> std::vec::IntoIter<(&String, &T)> {
    let mut entries = Vec::from_iter(map);
    entries.sort_unstable_by_key(|it| it.0);
    entries.into_iter()
}
