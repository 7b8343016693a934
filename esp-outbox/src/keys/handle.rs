//! Encrypting and opening personal fields.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use esp_core::__private::avro::__private::{
    Ciphertext, ciphertexts, from_plaintext, plaintext_to_json, to_plaintext,
};
use esp_core::__private::avro::{self, JsonForm};
use esp_core::{Data, Error, ErrorKind, MasterKey, Personal};
use zeroize::Zeroizing;

use super::cache::Cache;
use super::cipher::Secret;
use super::lookup::Lookup;
use super::store::KeyStore;
use crate::backoff::bounded;

/// A value, unless its person is erased.
///
/// It is no `Result`, so that `?` cannot make a dead letter of an erasure. Its `Debug` hides the value.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Erasable<T> {
    /// The person is not erased.
    Value(T),
    /// The person's key is gone for good.
    Erased,
}

impl<T> Erasable<T> {
    /// `None` if the person is erased.
    pub fn value(self) -> Option<T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Erased => None,
        }
    }

    fn of(value: Option<T>) -> Self {
        value.map_or(Self::Erased, Self::Value)
    }
}

impl<T> fmt::Debug for Erasable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value(_) => "Value(<personal>)",
            Self::Erased => "Erased",
        })
    }
}

/// Encrypts and opens [`Personal`] fields. It is cheap to clone, and clones share a cache.
///
/// The [module](crate::personal) has an example.
#[derive(Clone)]
pub struct Keys(pub(super) Arc<Lookup>);

impl Keys {
    /// The keys in `store`, which `master` wraps.
    pub fn new(store: impl KeyStore, master: impl MasterKey) -> Self {
        Self::without_master_key(store).also_unwrap_with(master)
    }

    /// Keys that can erase, but neither encrypt nor open until they are [given a master key](Self::also_unwrap_with).
    pub fn without_master_key(store: impl KeyStore) -> Self {
        let cache = Cache::new(100_000, Duration::from_secs(60));
        Self(Arc::new(Lookup {
            store: Arc::new(store),
            masters: Vec::new(),
            cache,
        }))
    }

    /// Adds a master key, for the time of a rotation. Only the first that was given wraps new keys.
    #[must_use]
    pub fn also_unwrap_with(self, master: impl MasterKey) -> Self {
        let mut masters = self.0.masters.clone();
        masters.push(Arc::new(master));
        self.with(masters, self.0.cache.max_keys, self.0.cache.max_age)
    }

    /// Sets how many keys are kept in memory, and for how long. The default is 100,000 for a minute.
    /// For `max_age` after an erasure, this process may still open that person's data.
    #[must_use]
    pub fn cache(self, max_keys: usize, max_age: Duration) -> Self {
        self.with(self.0.masters.clone(), max_keys, bounded(max_age))
    }

    fn with(&self, masters: Vec<Arc<dyn MasterKey>>, max_keys: usize, max_age: Duration) -> Self {
        Self(Arc::new(Lookup {
            store: Arc::clone(&self.0.store),
            masters,
            cache: Cache::new(max_keys, max_age),
        }))
    }

    /// Encrypts `value` for the field with this wire name, in a record that names this `person`. It makes the
    /// person's key if there is none.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable) if the store or the master key fails, which pauses a consumer.
    /// [`Invalid`](ErrorKind::Invalid) if a name is malformed, or the value cannot be encoded in 1 MiB.
    pub async fn encrypt<T: Data>(
        &self,
        person: &str,
        field: &str,
        value: &T,
    ) -> Result<Erasable<Personal<T>>, Error> {
        let plaintext = Zeroizing::new(to_plaintext(value).map_err(invalid)?);
        let ciphertext = self.seal(person, field, &plaintext).await?;
        Ok(Erasable::of(ciphertext.map(Personal::from_ciphertext)))
    }

    /// Gives the value, or says that its person is erased.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable) if the store or the master key fails, which pauses a consumer.
    /// [`NotFound`](ErrorKind::NotFound) if the store has neither the key nor a tombstone, and
    /// [`Invalid`](ErrorKind::Invalid) if the value was altered, is another person's or is no `T`. Those two end
    /// in a dead letter.
    pub async fn open<T: Data>(&self, personal: &Personal<T>) -> Result<Erasable<T>, Error> {
        let plaintext = self.unseal(personal.ciphertext()).await?;
        Ok(Erasable::of(
            plaintext
                .map(|it| from_plaintext(&it))
                .transpose()
                .map_err(invalid)?,
        ))
    }

    /// Reads JSON that has its personal fields [in the clear](JsonForm::plaintext_schema), and encrypts each. That of
    /// an erased person becomes [`Personal::erased`].
    ///
    /// # Errors
    ///
    /// As [`encrypt`](Self::encrypt), and [`Invalid`](ErrorKind::Invalid) if `json` is no `T`.
    pub async fn encrypt_json<T: Data>(&self, form: &JsonForm<T>, json: &str) -> Result<T, Error> {
        let (unencrypted, mut ciphertexts) =
            (form.read_unencrypted(json).map_err(invalid)?, Vec::new());
        for it in &unencrypted.plaintexts {
            let sealed = self.seal(&it.person, &it.field, &it.bytes).await;
            let sealed =
                sealed.map_err(|error| error.during(format_args!("field `{}`", it.field)))?;
            ciphertexts.push(sealed.unwrap_or_else(Ciphertext::erased));
        }
        unencrypted.finish(&ciphertexts).map_err(invalid)
    }

    /// Opens a value with no type for it, for a tool.
    #[doc(hidden)]
    pub async fn open_as_json(&self, ciphertext: &str) -> Result<Erasable<String>, Error> {
        let plaintext = self
            .unseal(&Ciphertext::parse(ciphertext).map_err(invalid)?)
            .await?;
        Ok(Erasable::of(
            plaintext
                .map(|it| plaintext_to_json(&it))
                .transpose()
                .map_err(invalid)?,
        ))
    }

    /// The plaintext of each encrypted value in `data`, in order. An erased one is `None`.
    pub(crate) async fn open_all<T: Data>(
        &self,
        data: &T,
    ) -> Result<Vec<Option<Zeroizing<Vec<u8>>>>, Error> {
        let mut plaintexts = Vec::new();
        for found in ciphertexts(data).map_err(invalid)? {
            plaintexts.push(self.unseal(&found.ciphertext).await?);
        }
        Ok(plaintexts)
    }

    /// Whether any person in `data` is erased. It fails if a value does not open, or has more than its type reads.
    pub(crate) async fn has_erased<T: Data>(&self, data: &T) -> Result<bool, Error> {
        for found in ciphertexts(data).map_err(invalid)? {
            let Some(plaintext) = self.unseal(&found.ciphertext).await? else {
                return Ok(true);
            };
            if let Some(unread) = (found.unread_field)(&plaintext).map_err(invalid)? {
                let field = found.ciphertext.field().unwrap_or_default();
                let message = format!(
                    "the personal field `{field}` has `{unread}`, which this version would skip: upgrade, and redrive it"
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
        }
        Ok(false)
    }

    async fn seal(
        &self,
        person: &str,
        field: &str,
        plaintext: &[u8],
    ) -> Result<Option<Ciphertext>, Error> {
        let key = self.0.of_person(person).await?;
        let header = Ciphertext::header_for(&key.id, field).map_err(invalid)?;
        let body = key
            .secret
            .as_ref()
            .map(|it| it.seal(plaintext, [&header, person].concat().as_bytes()));
        Ok(body
            .transpose()?
            .map(|body| Ciphertext::new(header, &body, person)))
    }

    async fn unseal(&self, ciphertext: &Ciphertext) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
        let Some(id) = ciphertext.key_id() else {
            return Ok(None);
        };
        let Some(key) = self.0.by_id(id, ciphertext.person()).await? else {
            return Ok(None);
        };
        let refuse = |why| {
            Error::new(
                ErrorKind::Invalid,
                format!(
                    "the personal field `{}` {why}",
                    ciphertext.field().unwrap_or_default()
                ),
            )
        };
        if ciphertext.person().is_some_and(|named| named != key.person) {
            return Err(refuse(
                "was encrypted for another person than its record names",
            ));
        }
        let open = |secret: &Secret| {
            let aad = [ciphertext.header(), &key.person].concat();
            let opened = ciphertext
                .body()
                .and_then(|body| secret.open(&body, aad.as_bytes()));
            opened.ok_or_else(|| refuse("was altered, or moved from another field"))
        };
        key.secret.as_ref().map(open).transpose()
    }

    pub(crate) fn store(&self) -> &dyn KeyStore {
        &*self.0.store
    }

    pub(crate) fn cache_age(&self) -> Duration {
        self.0.cache.max_age
    }

    pub(crate) fn clear_cache(&self) {
        self.0.cache.clear();
    }
}

fn invalid(cause: avro::Error) -> Error {
    Error::new(ErrorKind::Invalid, cause.to_string())
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let masters = Vec::from_iter(self.0.masters.iter().map(|it| it.id()));
        f.debug_struct("Keys")
            .field("masters", &masters)
            .finish_non_exhaustive()
    }
}
