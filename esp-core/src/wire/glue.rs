//! The framing of AWS Glue's serializers: a version, a compression, a schema's id and the data.

use std::borrow::Cow;

use uuid::Uuid;

use super::{Reason, Refusal};
use crate::Limits;
use crate::registry::SchemaId;
use crate::transport::Record;

const VERSION: u8 = 3;
const PLAIN: u8 = 0;
const ZLIB: u8 = 5;

/// A key or a value in that framing.
pub(crate) struct Framed<'a> {
    pub(crate) id: SchemaId,
    is_compressed: bool,
    rest: &'a [u8],
}

impl<'a> Framed<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let [VERSION, compression @ (PLAIN | ZLIB), rest @ ..] = bytes else {
            return None;
        };
        let (id, rest) = rest.split_first_chunk()?;
        Some(Self {
            id: SchemaId::Glue(Uuid::from_bytes(*id)),
            is_compressed: *compression == ZLIB,
            rest,
        })
    }

    pub(crate) fn data(&self, limits: &Limits) -> Result<Cow<'a, [u8]>, Refusal> {
        match self.is_compressed {
            true => inflate(self.rest, limits.record_bytes()).map(Cow::Owned),
            false => Ok(self.rest.into()),
        }
    }
}

fn compressed_parts(record: &Record) -> impl Iterator<Item = Framed<'_>> {
    let parts = [record.key(), record.value()].into_iter().flatten();
    parts
        .filter_map(Framed::parse)
        .filter(|it| it.is_compressed)
}

/// Whether [`size_when_read`] has to decompress it, which is too slow for an async task.
#[inline]
pub fn is_compressed(record: &Record) -> bool {
    compressed_parts(record).next().is_some()
}

/// What a record counts for against a bound on memory: its bytes, and what they decompress to.
#[inline]
pub fn size_when_read(record: &Record) -> usize {
    /// Half of what a consumer may hold by default, so two such records fill it anyway.
    const COUNTED: usize = 16 << 20;
    let inflated = compressed_parts(record).map(|framed| match inflate(framed.rest, COUNTED) {
        Ok(data) => data.len(),
        Err(refusal) if refusal.reason() == Reason::TooLarge => COUNTED,
        Err(_) => 0,
    });
    record.size() + inflated.sum::<usize>()
}

#[cfg(feature = "__zlib")]
fn inflate(compressed: &[u8], limit: usize) -> Result<Vec<u8>, Refusal> {
    use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_zlib_with_limit};
    decompress_to_vec_zlib_with_limit(compressed, limit).map_err(|error| match error.status {
        TINFLStatus::HasMoreOutput => Refusal::new(
            Reason::TooLarge,
            format!("its data has over {limit} bytes once it is decompressed: see `Limits::max_record_bytes`"),
        ),
        _ => Refusal::new(Reason::BadData, format!("its compressed data is damaged: {error}")),
    })
}

#[cfg(not(feature = "__zlib"))]
fn inflate(_: &[u8], _: usize) -> Result<Vec<u8>, Refusal> {
    let detail = "AWS Glue's serializer compressed it, which needs the feature `glue` of esp-aws, or `aws` of esp-cli";
    Err(Refusal::new(Reason::BadData, detail))
}
