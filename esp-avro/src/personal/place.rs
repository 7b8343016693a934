//! Holding an encrypted value to the field that it is in, and to the person whom its record names.

use std::collections::{BTreeMap, HashMap};

use super::{Ciphertext, Personal};
use crate::error::{Cause, clip};
use crate::{Data, Error};

/// The type of a field that has `person`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` holds no `Personal`, so its field cannot have `person`",
    note = "use `Personal<T>`, alone or in an `Option`, a `Vec`, a `Box` or a map"
)]
pub trait HoldsPersonal {
    /// Calls `visit` for each encrypted value.
    fn try_each(&self, visit: &impl Fn(&Ciphertext) -> Result<(), Error>) -> Result<(), Error>;
}

impl<T> HoldsPersonal for Personal<T> {
    fn try_each(&self, visit: &impl Fn(&Ciphertext) -> Result<(), Error>) -> Result<(), Error> {
        visit(self.ciphertext())
    }
}

macro_rules! holders {
    ($($type:ty $(, $parameter:ident)? => $items:expr;)+) => {$(
        impl<T: HoldsPersonal $(, $parameter)?> HoldsPersonal for $type {
            fn try_each(&self, visit: &impl Fn(&Ciphertext) -> Result<(), Error>) -> Result<(), Error> {
                $items(self).try_for_each(|item: &T| item.try_each(visit))
            }
        }
    )+};
}

holders! {
    Option<T> => Option::iter;
    Vec<T> => <[T]>::iter;
    Box<T> => std::iter::once::<&T>;
    BTreeMap<String, T> => BTreeMap::values;
    HashMap<String, T, H>, H => HashMap::values;
}

/// Called whenever a record is written or read. `names` are the field's name and its aliases.
///
/// A value that was read does not know its person until now. Only its key can then show a mismatch.
pub fn check_place<P: Data>(
    field: &impl HoldsPersonal,
    names: &[&str],
    person: &P,
) -> Result<(), Error> {
    field.try_each(&|ciphertext| {
        let Some(made_for) = ciphertext.field() else {
            return Ok(());
        };
        if !names.contains(&made_for) {
            return Err(Cause::OtherField(clip(made_for)).into());
        }
        let person = P::avro_id(person)
            .ok_or_else(|| Error::datum("the field that names its person is empty"))?;
        match ciphertext.assign_to(&person) {
            true => Ok(()),
            false => Err(Error::datum(
                "it was encrypted for another person than its record names",
            )),
        }
    })
}
