//! Encoding a value, and finding the field to blame when it is too large.

use crate::binary::{Input, Output};
use crate::error::Cause;
use crate::schema::{Node, NodeId};
use crate::{Data, Error, Limits, Schema};

/// Appends the Avro datum of `value` to `out`.
///
/// # Errors
///
/// If `out`, with what it held before, would be longer than `max_bytes`; if the value passes one of
/// `limits`; or if a number does not fit its Avro type. The error names the field, and `out` is
/// left as it was.
pub fn encode<T: Data>(
    value: &T,
    out: &mut Vec<u8>,
    max_bytes: usize,
    limits: &Limits,
) -> Result<(), Error> {
    let (start, capacity) = (out.len(), out.capacity());
    // The size is checked once, at the end. The field that crosses the limit is often a small one
    // that follows the culprit, so finding the culprit takes the whole datum anyway.
    let error = match T::avro_encode(value, &mut Output::new(out, limits)) {
        Ok(()) if out.len() <= max_bytes => return Ok(()),
        Ok(()) => too_large::<T>(out, start, max_bytes, limits),
        Err(error) => error,
    };
    out.truncate(start);
    out.shrink_to(capacity);
    Err(error)
}

#[cold]
fn too_large<T: Data>(out: &[u8], start: usize, limit: usize, limits: &Limits) -> Error {
    let size = out.len();
    let error = Error::from(Cause::TooLarge { size, limit });
    let path = Schema::of::<T>().and_then(|schema| {
        let model = schema.model();
        let input = Input::new(&out[start..], model, limits);
        Ok(heaviest_path(model.root, input)?.iter().rfold(
            error.clone(),
            |error, place| match *place {
                Place::Field(name) => error.in_field(name),
                Place::Item(index) => error.in_item(index),
                Place::Entry => error.in_any_item(),
            },
        ))
    });
    path.unwrap_or(error)
}

enum Place<'a> {
    Field(&'a str),
    Item(usize),
    Entry,
}

struct Part<'a> {
    place: Place<'a>,
    node: NodeId,
    input: Input<'a>,
    size: usize,
}

/// Takes the largest field, then goes on down for as long as one part is most of its parent.
fn heaviest_path(mut node: NodeId, mut input: Input<'_>) -> Result<Vec<Place<'_>>, Error> {
    let mut path = Vec::new();
    loop {
        let before = input.remaining();
        let Some(part) = largest_part(node, &mut input)? else {
            return Ok(path);
        };
        if !path.is_empty() && part.size <= (before - input.remaining()) / 2 {
            return Ok(path);
        }
        path.push(part.place);
        (node, input) = (part.node, part.input);
    }
}

fn largest_part<'a>(node: NodeId, input: &mut Input<'a>) -> Result<Option<Part<'a>>, Error> {
    let mut largest: Option<Part<'a>> = None;
    let mut weigh = |place, node, input: &mut Input<'a>| {
        let start = input.clone();
        input.skip(node)?;
        let size = start.remaining() - input.remaining();
        if largest.as_ref().is_none_or(|part| size > part.size) {
            largest = Some(Part {
                place,
                node,
                input: start,
                size,
            });
        }
        Ok(())
    };
    match &input.writer()[node] {
        Node::Record(record) => {
            for field in &record.fields {
                weigh(Place::Field(&field.name), field.node, input)?;
            }
        }
        Node::Array(item) => {
            input.items(|at, input| weigh(Place::Item(at.index), *item, input))?;
        }
        Node::Map(value) => input.entries(|_, input| weigh(Place::Entry, *value, input))?,
        Node::Union(branches) => return largest_part(*input.choose(branches)?, input),
        Node::Primitive(..) | Node::Fixed(_) | Node::Enum(_) => {}
    }
    Ok(largest)
}
