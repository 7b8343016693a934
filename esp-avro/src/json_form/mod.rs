//! A type's values as plain JSON, for callers that have neither the type nor Avro.

mod read;
mod scalar;
mod schema;
mod unencrypted;

use std::fmt;

use serde_json::Value;

pub use self::unencrypted::{Plaintext, Unencrypted};
use crate::binary::Output;
use crate::plain::{self, Style};
use crate::schema::{Model, Node, NodeId};
use crate::{Data, Error, Limits, Reader, Schema, encode};

/// Reads, writes and describes a `T` as the JSON that a person or a model would write.
///
/// Decimals, times, UUIDs and bytes are strings, and a variant with data is an object with one key.
/// `docs/reference/data-types.md` gives each form.
///
/// ```
/// let form = esp_avro::JsonForm::<Vec<u32>>::new()?;
/// assert_eq!(form.schema()["items"]["type"], "integer");
/// assert_eq!(form.write(&form.read("[1, 2.0]")?)?, "[1,2]");
/// assert_eq!(form.read("[1, 2.5]").unwrap_err().field(), Some("[1]"));
/// # Ok::<(), esp_avro::Error>(())
/// ```
pub struct JsonForm<T> {
    schema: Schema,
    reader: Reader<T>,
    limits: Limits,
}

impl<T: Data> JsonForm<T> {
    /// The form of `T`. Keep it, for it takes a while to make.
    ///
    /// # Errors
    ///
    /// As [`Schema::of`], and if `T` holds a `#[data(union)]` enum or a `BigDecimal`.
    pub fn new() -> Result<Self, Error> {
        let schema = Schema::of::<T>()?;
        check_unambiguous(schema.model())?;
        Ok(Self {
            reader: Reader::new(&schema)?,
            schema,
            limits: Limits::default(),
        })
    }

    /// Its JSON Schema, in draft 2020-12, with the doc comments as descriptions. Only a type that holds
    /// itself is a `$ref`.
    #[must_use]
    pub fn schema(&self) -> Value {
        schema::of(self.schema.model(), false)
    }

    /// The JSON Schema with each [`Personal`](crate::Personal) as the type that it holds, which is the JSON that
    /// `esp_outbox::personal::Keys::encrypt_json` takes.
    #[must_use]
    pub fn plaintext_schema(&self) -> Value {
        schema::of(self.schema.model(), true)
    }

    #[doc(hidden)]
    pub fn read_unencrypted(&self, json: &str) -> Result<Unencrypted<'_, T>, Error> {
        let (mut datum, mut plaintexts) = (Vec::new(), Some(Vec::new()));
        read::to_datum(
            self.schema.model(),
            json,
            &mut Output::new(&mut datum, &self.limits),
            &mut plaintexts,
        )?;
        Ok(Unencrypted {
            form: self,
            datum,
            plaintexts: plaintexts.unwrap_or_default(),
        })
    }

    /// Reads a value. No number is rounded, except to fit a float.
    ///
    /// # Errors
    ///
    /// If `json` is no `T`, or has a key twice or one that `T` lacks. The error names the field and says
    /// what it takes.
    pub fn read(&self, json: &str) -> Result<T, Error> {
        let mut datum = Vec::new();
        read::to_datum(
            self.schema.model(),
            json,
            &mut Output::new(&mut datum, &self.limits),
            &mut None,
        )?;
        self.reader.read(&datum, &self.limits)
    }

    /// Writes a value whole, with its sensitive fields. Equal values give the same text.
    ///
    /// # Errors
    ///
    /// As [`encode`].
    pub fn write(&self, value: &T) -> Result<String, Error> {
        self.write_in(Style::Form, value)
    }

    /// Writes a value for people to read, with `"<sensitive>"` for each sensitive field and `"<personal>"`
    /// for each encrypted value.
    ///
    /// # Errors
    ///
    /// As [`encode`].
    pub fn write_masked(&self, value: &T) -> Result<String, Error> {
        self.write_in(Style::Masked, value)
    }

    #[doc(hidden)]
    pub fn write_without_ciphertexts(&self, value: &T) -> Result<String, Error> {
        self.write_in(Style::NoCiphertexts, value)
    }

    fn write_in(&self, style: Style, value: &T) -> Result<String, Error> {
        let mut datum = Vec::new();
        encode(value, &mut datum, usize::MAX, &self.limits)?;
        plain::write(&self.schema, &datum, &self.limits, style)
    }
}

/// `"12"` is both a string and an integer here, so only records can share a union.
fn check_unambiguous(model: &Model) -> Result<(), Error> {
    let is_mixed = |branches: &[NodeId]| {
        let kinds = branches
            .iter()
            .map(|it| model[*it].keyword())
            .filter(|it| *it != "null");
        kinds.clone().count() > 1 && kinds.into_iter().any(|it| it != "record")
    };
    model.reachable().try_for_each(|node| match node {
        Node::Union(branches) if is_mixed(branches) => Err(Error::schema(
            "plain JSON cannot tell the variants of a `#[data(union)]` enum apart; use an ordinary enum",
        )),
        _ if node.is_big_decimal() => Err(Error::schema("a `BigDecimal` has no JSON form; use a `Decimal`")),
        _ => Ok(()),
    })
}

impl<T> fmt::Debug for JsonForm<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JsonForm")
            .field(&std::any::type_name::<T>())
            .finish()
    }
}
