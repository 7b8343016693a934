//! What keeps each person's key.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use esp_core::__private::check_text;
use esp_core::{Error, ErrorKind};
use serde::Serialize;

use crate::store::intervention::Authorisation;

/// Keeps one wrapped key for each person. [`KeyDatabase`](crate::personal::KeyDatabase) is one.
///
/// A person's row is never deleted, and a tombstone never becomes a key again. What a call has written must
/// survive a failover, since a lost key is lost data. Any call may be repeated or cancelled.
#[async_trait]
pub trait KeyStore: Send + Sync + 'static {
    /// The keys and tombstones that have these ids, in any order. To open a value takes only this and the next.
    async fn find(&self, ids: &[&str]) -> Result<Vec<StoredKey>, Error>;

    /// A person's key or tombstone.
    async fn of_person(&self, person: &str) -> Result<Option<StoredKey>, Error>;

    /// Stores `key` unless its person has a key or a tombstone, and gives what the person then has.
    async fn add(&self, key: &StoredKey) -> Result<StoredKey, Error>;

    /// Whether a legal hold bars a person's erasure.
    async fn is_held(&self, person: &str) -> Result<bool, Error>;

    /// Turns a person's key into a tombstone under the same id, or stores this one if there is no key. In the same
    /// step it logs the erasure, unless the log has that person with that `scope`.
    ///
    /// Under a hold, it changes nothing and fails with [`Forbidden`](ErrorKind::Forbidden).
    async fn erase(
        &self,
        tombstone: &StoredKey,
        scope: &str,
        by: &Authorisation,
    ) -> Result<(), Error>;

    /// Up to `most` entries of the log, in order, from the first whose number is above `after`.
    async fn erasures(&self, after: i64, most: usize) -> Result<Vec<ErasedPerson>, Error>;

    /// Up to `most` keys that another master key than `master` wraps, in order of id from above `after`.
    async fn not_wrapped_by(
        &self,
        master: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<StoredKey>, Error>;

    /// Replaces the wrapping of the key with this id, unless that is a tombstone by now.
    async fn rewrap(&self, key: &StoredKey) -> Result<(), Error>;
}

/// A person's wrapped key, or its tombstone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredKey {
    pub(super) id: String,
    pub(super) person: String,
    pub(super) wrapped: Option<(String, Vec<u8>)>,
}

impl StoredKey {
    /// A key that the master key with the id `master` has made into `wrapped`.
    pub fn new(id: String, person: String, master: String, wrapped: Vec<u8>) -> Self {
        Self {
            wrapped: Some((master, wrapped)),
            ..Self::tombstone(id, person)
        }
    }

    /// What is left of a key that was erased.
    pub fn tombstone(id: String, person: String) -> Self {
        Self {
            id,
            person,
            wrapped: None,
        }
    }

    /// The 32 random hexadecimal digits by which ciphertexts name it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whose it is.
    pub fn person(&self) -> &str {
        &self.person
    }

    /// The id of the master key that wrapped it. A tombstone has none.
    pub fn master(&self) -> Option<&str> {
        self.wrapped.as_ref().map(|(master, _)| &**master)
    }

    /// What the master key made of it. A tombstone has nothing.
    pub fn wrapped(&self) -> Option<&[u8]> {
        self.wrapped.as_ref().map(|(_, bytes)| &**bytes)
    }
}

/// An entry in a key store's log of erasures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ErasedPerson {
    /// Its place in the log. It is above every number that was visible before it, and is never given out again,
    /// even after a restore.
    pub number: i64,
    /// The person's id.
    pub person: String,
    /// Which subjects were erased with the person, and from which database. Only esp reads it.
    #[serde(skip)]
    pub scope: String,
    /// When.
    pub erased_at: DateTime<Utc>,
}

impl ErasedPerson {
    /// For implementors of [`KeyStore`].
    pub fn new(number: i64, person: String, scope: String, erased_at: DateTime<Utc>) -> Self {
        Self {
            number,
            person,
            scope,
            erased_at,
        }
    }
}

/// With a stray space, an id would get a key of its own, which the person's erasure would miss.
pub(crate) fn check_person(id: &str) -> Result<(), Error> {
    let invalid = |why| Error::new(ErrorKind::Invalid, why);
    check_text("person", id).map_err(invalid)?;
    match id.trim() == id {
        true => Ok(()),
        false => Err(invalid(
            "a person's id cannot begin or end with white space".into(),
        )),
    }
}
