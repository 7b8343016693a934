//! The type of an encrypted field.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::plaintext::unread_field;
use super::{Ciphertext, Found, to_plaintext};
use crate::binary::{Input, Output};
use crate::resolve::{Step, StepId};
use crate::schema::{Builder, NodeId};
use crate::{Data, Error};

/// A `T` that is encrypted under one person's key, so that erasing the key erases every copy of it.
///
/// Its field says which of its neighbours holds the person's id, as in `#[event(person = customer_id)]`.
/// `esp_outbox::personal::Keys` makes and opens it. It holds only the ciphertext, so two that were
/// encrypted apart are never equal.
///
/// ```
/// let email = esp_avro::Personal::<String>::erased();
/// assert_eq!(format!("{email:?}"), "<personal>");
/// ```
pub struct Personal<T> {
    ciphertext: Ciphertext,
    holds: PhantomData<fn() -> T>,
}

/// What the derive gives as [`Data`]'s parameter for a field that has `person`.
pub struct OfPerson;

impl<T> Personal<T> {
    /// Stands in for a value of a person who was erased before the event was made. It opens as erased.
    #[must_use]
    pub fn erased() -> Self {
        Self::from_ciphertext(Ciphertext::erased())
    }

    #[doc(hidden)]
    pub fn from_ciphertext(ciphertext: Ciphertext) -> Self {
        Self {
            ciphertext,
            holds: PhantomData,
        }
    }

    #[doc(hidden)]
    pub fn ciphertext(&self) -> &Ciphertext {
        &self.ciphertext
    }
}

impl<T: Data> Data<OfPerson> for Personal<T> {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        schema.personal::<Self>(T::avro_describe, |input| {
            to_plaintext(&T::avro_decode(input)?)
        })
    }

    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        if let Some(found) = &mut out.ciphertexts {
            found.push(Found {
                ciphertext: value.ciphertext.clone(),
                unread_field: unread_field::<T>,
            });
        }
        out.bytes(value.ciphertext.as_str().as_bytes());
        out.index(0);
        Ok(())
    }

    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        let ciphertext = Ciphertext::parse(input.string()?)?;
        read_empty_list(input).map(|()| Self::from_ciphertext(ciphertext))
    }

    fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
        let mut ciphertext = None;
        input.fields(step, |index, step, input| match index {
            0 => read_ciphertext(step, input).map(|it| ciphertext = Some(it)),
            _ => read_empty_list(input),
        })?;
        ciphertext
            .map(Self::from_ciphertext)
            .ok_or_else(Step::misapplied)
    }

    show_with_debug!();
}

fn read_ciphertext(step: StepId, input: &mut Input<'_>) -> Result<Ciphertext, Error> {
    Ciphertext::parse(&String::avro_read(step, input)?)
}

/// The list is in the schema only to say what type is encrypted.
fn read_empty_list(input: &mut Input<'_>) -> Result<(), Error> {
    match input.long()? {
        0 => Ok(()),
        _ => Err(Error::datum("a personal field has a value in the clear")),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an encrypted personal field")]
struct Json<'a> {
    ciphertext: Cow<'a, str>,
}

impl<T> Serialize for Personal<T> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        Json {
            ciphertext: self.ciphertext.as_str().into(),
        }
        .serialize(json)
    }
}

impl<'de, T> Deserialize<'de> for Personal<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let parsed = Ciphertext::parse(&Json::deserialize(json)?.ciphertext);
        let malformed = |_| {
            de::Error::invalid_value(
                de::Unexpected::Other("text"),
                &"a ciphertext in the format `esp1`",
            )
        };
        parsed.map(Self::from_ciphertext).map_err(malformed)
    }
}

impl<T> Clone for Personal<T> {
    fn clone(&self) -> Self {
        Self::from_ciphertext(self.ciphertext.clone())
    }
}

impl<T> PartialEq for Personal<T> {
    fn eq(&self, other: &Self) -> bool {
        self.ciphertext.as_str() == other.ciphertext.as_str()
    }
}

impl<T> Eq for Personal<T> {}

impl<T> fmt::Debug for Personal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<personal>")
    }
}
