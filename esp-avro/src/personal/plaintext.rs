//! What is encrypted: the value's schema as an Avro string, its datum, and zeros up to a whole block.
//!
//! A ciphertext is passed on unopened, into later events and other schemas. So it must bring the schema
//! that it was written with.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use crate::binary::{Input, Output};
use crate::plain::to_json_padded;
use crate::schema::Model;
use crate::{Data, Error, Limits, Reader, Schema, encode};

const MAX_BYTES: usize = 1 << 20;
/// Hides a short value's length.
const BLOCK: usize = 16;
/// How many other versions of one type are remembered.
const MOST_WRITERS: usize = 32;

struct Codec<T> {
    schema: String,
    readers: RwLock<HashMap<String, Arc<Reader<T>>>>,
}

impl<T: Data> Codec<T> {
    fn get() -> Result<Arc<Self>, Error> {
        type Erased = Arc<dyn Any + Send + Sync>;
        static BY_TYPE: LazyLock<RwLock<HashMap<TypeId, Erased>>> = LazyLock::new(RwLock::default);

        let known = BY_TYPE
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&TypeId::of::<T>())
            .cloned();
        if let Some(codec) = known.and_then(|it| it.downcast().ok()) {
            return Ok(codec);
        }
        let codec = Arc::new(Self {
            schema: Schema::of::<T>()?.fingerprinted_form(),
            readers: RwLock::default(),
        });
        let mut all = BY_TYPE.write().unwrap_or_else(PoisonError::into_inner);
        all.insert(TypeId::of::<T>(), Arc::clone(&codec) as Erased);
        Ok(codec)
    }

    fn reader(&self, schema: &str, limits: &Limits) -> Result<Arc<Reader<T>>, Error> {
        if let Some(reader) = self
            .readers
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(schema)
        {
            return Ok(Arc::clone(reader));
        }
        let reader = Arc::new(Reader::new(&Schema::parse(schema, &[], limits)?)?);
        let mut readers = self.readers.write().unwrap_or_else(PoisonError::into_inner);
        if readers.len() == MOST_WRITERS {
            readers.clear();
        }
        readers.insert(schema.into(), Arc::clone(&reader));
        Ok(reader)
    }
}

/// The bytes to encrypt for `value`.
pub fn to_plaintext<T: Data>(value: &T) -> Result<Vec<u8>, Error> {
    let (limits, mut plaintext) = (Limits::default(), Vec::with_capacity(128));
    Output::new(&mut plaintext, &limits).bytes(Codec::<T>::get()?.schema.as_bytes());
    encode(value, &mut plaintext, MAX_BYTES, &limits)?;
    plaintext.resize(plaintext.len().next_multiple_of(BLOCK), 0);
    Ok(plaintext)
}

/// Reads them by Avro's rules of resolution.
pub fn from_plaintext<T: Data>(plaintext: &[u8]) -> Result<T, Error> {
    let limits = Limits::default();
    let (schema, datum) = split(plaintext, &limits)?;
    Codec::<T>::get()?
        .reader(schema, &limits)?
        .read_padded(datum, &limits)
}

/// The schema in a plaintext has no defaults, so this names any field that `T` lacks.
pub(super) fn unread_field<T: Data>(plaintext: &[u8]) -> Result<Option<String>, Error> {
    let limits = Limits::default();
    let (schema, datum) = split(plaintext, &limits)?;
    Codec::<T>::get()?
        .reader(schema, &limits)?
        .unread_field_padded(datum, &limits)
}

/// Reads them with no type.
pub fn plaintext_to_json(plaintext: &[u8]) -> Result<String, Error> {
    let limits = Limits::default();
    let (schema, datum) = split(plaintext, &limits)?;
    Ok(to_json_padded(&Schema::parse(schema, &[], &limits)?, datum, &limits, true)?.0)
}

fn split<'a>(plaintext: &'a [u8], limits: &Limits) -> Result<(&'a str, &'a [u8]), Error> {
    static NO_SCHEMA: LazyLock<Model> = LazyLock::new(Model::default);
    let mut input = Input::new(plaintext, &NO_SCHEMA, limits);
    Ok((
        input.string()?,
        &plaintext[plaintext.len() - input.remaining()..],
    ))
}
