//! Typed conditions.

use esp_avro::{Limits, Reader, Schema};

use crate::Data;
use crate::wire::framing::schema_urn;

/// Something that must hold when the action is executed. Any named `Data` type can be one.
///
/// A condition is never resolved to another schema, because a field that was skipped would be a
/// constraint that was dropped. To change one, declare a new type.
#[derive(Clone, PartialEq, Eq, Data)]
#[data(name = "esp.Condition")]
pub struct Condition {
    /// The full name of its Avro type.
    name: String,
    /// The fingerprint of that type, as a URN.
    schema: String,
    /// An Avro datum of that type.
    #[data(sensitive)]
    datum: Vec<u8>,
}

impl Condition {
    pub(super) fn of<C: Data>(condition: &C) -> Result<Self, String> {
        let schema = Schema::of::<C>().map_err(|error| error.to_string())?;
        let name = schema
            .name()
            .ok_or("a condition must be a struct or an enum with a name")?;
        let mut datum = Vec::new();
        esp_avro::encode(condition, &mut datum, usize::MAX, &Limits::default())
            .map_err(|error| format!("the condition {name}: {error}"))?;
        Ok(Self {
            name: name.into(),
            schema: schema_urn(&schema),
            datum,
        })
    }

    pub(super) fn into_parts(self) -> (String, String, Vec<u8>) {
        (self.name, self.schema, self.datum)
    }

    pub(super) fn from_parts((name, schema, datum): (String, String, Vec<u8>)) -> Self {
        Self {
            name,
            schema,
            datum,
        }
    }

    /// The name of its type, such as `com.acme.AtMost`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its value, if it is exactly a `C`.
    pub fn get<C: Data>(&self) -> Option<C> {
        let schema = Schema::of::<C>()
            .ok()
            .filter(|own| schema_urn(own) == self.schema)?;
        Reader::new(&schema)
            .ok()?
            .read(&self.datum, &Limits::default())
            .ok()
    }
}

impl std::fmt::Debug for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Condition").field(&self.name).finish()
    }
}
