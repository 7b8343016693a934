//! Telling a repeated call from a different one.

use esp_core::__private::avro::JsonForm;
use esp_core::{Action, Error, ErrorKind};
use zeroize::Zeroizing;

use crate::keys::handle::Keys;

/// What an action says, however its personal fields were encrypted.
pub(super) struct Content {
    /// Written by today's type, so a field that was added since makes no difference.
    rest: String,
    plaintexts: Vec<Option<Zeroizing<Vec<u8>>>>,
}

impl Content {
    pub(super) async fn of<A: Action>(
        form: &JsonForm<A>,
        keys: Option<&Keys>,
        action: &A,
    ) -> Result<Self, Error> {
        let rest = form.write_without_ciphertexts(action);
        let rest = rest.map_err(|error| Error::new(ErrorKind::Invalid, error.to_string()))?;
        let plaintexts = match keys {
            Some(keys) => keys.open_all(action).await?,
            None => Vec::new(),
        };
        Ok(Self { rest, plaintexts })
    }

    /// An erased value differs from nothing, so a call that is sent again still learns how it ended.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        let mut pairs = self.plaintexts.iter().zip(&earlier.plaintexts);
        self.rest == earlier.rest
            && pairs.all(|(new, old)| new.is_none() || old.is_none() || new == old)
    }
}
