//! Getting a person's key: from the cache, from the store, or by making it.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::{Error, ErrorKind, MasterKey};
use futures_util::{StreamExt, stream};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::cache::{Cache, Key};
use super::cipher::{Secret, random};
use super::store::{KeyStore, StoredKey, check_person};
use super::upcoming::take_key_ids;
use super::waiting::waiting;

const TIME_ALLOWED: Duration = Duration::from_secs(5);
/// How many calls of a master key, which may be remote, one caller makes at once.
pub(super) const PARALLEL_CALLS: usize = 16;

pub(super) struct Lookup {
    pub(super) store: Arc<dyn KeyStore>,
    /// The first wraps, and any unwraps.
    pub(super) masters: Vec<Arc<dyn MasterKey>>,
    pub(super) cache: Cache,
}

/// Marks an outage as certain. Events whose keys are cached go on succeeding, which would otherwise suggest
/// that the failing event is to blame.
#[derive(Debug)]
pub(crate) struct KeysUnavailable(Error);

impl fmt::Display for KeysUnavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl StdError for KeysUnavailable {}

fn unavailable(cause: Error) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        "the keys of personal data are unavailable",
    )
    .caused_by(KeysUnavailable(cause))
}

/// Whatever goes wrong in a store or a master key is an outage, unless it is `Invalid`.
pub(crate) async fn in_time<T>(
    callee: &str,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let silent = || {
        Error::new(
            ErrorKind::Unavailable,
            format!("no answer in {TIME_ALLOWED:?}"),
        )
    };
    let answer = waiting(timeout(TIME_ALLOWED, call))
        .await
        .unwrap_or_else(|_| Err(silent()));
    answer.map_err(|error| match error.kind() {
        ErrorKind::Invalid => error.during(callee),
        _ => unavailable(error.during(callee)),
    })
}

pub(crate) const STORE: &str = "the key store";

pub(super) fn new_key_id() -> Result<String, Error> {
    random::<16>().map(hex::encode)
}

/// Ties a wrapped key to its row. KMS logs it, so the person's id is there only as a salted digest.
fn wrapping_context(id: &str, person: &str) -> String {
    format!(
        "{id}.{}",
        hex::encode(Sha256::new_with_prefix(id).chain_update(person).finalize())
    )
}

impl Lookup {
    /// The key to encrypt with.
    pub(super) async fn of_person(&self, person: &str) -> Result<Arc<Key>, Error> {
        if let Some(key) = self.cache.by_person(person) {
            return Ok(key);
        }
        check_person(person)?;
        let asked_at = Instant::now();
        let stored = match in_time(STORE, self.store.of_person(person)).await? {
            Some(stored) => stored,
            None => {
                let new = self
                    .wrap(new_key_id()?, person.into(), &Secret::generate()?)
                    .await?;
                in_time(STORE, self.store.add(&new)).await?
            }
        };
        let key = self.unwrap(stored, asked_at).await?;
        self.cache.add(&key, true);
        Ok(key)
    }

    /// The key to decrypt with, or `None` if its person is erased and it is gone.
    pub(super) async fn by_id(
        &self,
        id: &str,
        person: Option<&str>,
    ) -> Result<Option<Arc<Key>>, Error> {
        if let Some(key) = self.cache.by_id(id) {
            return Ok(Some(key));
        }
        let (asked_at, upcoming) = (Instant::now(), take_key_ids());
        let others = upcoming
            .iter()
            .map(String::as_str)
            .filter(|it| *it != id && self.cache.by_id(it).is_none());
        let ids = Vec::from_iter(others.chain([id]));
        let (own, others): (Vec<_>, Vec<_>) = in_time(STORE, self.store.find(&ids))
            .await?
            .into_iter()
            .partition(|it| it.id == id);
        let Some(own) = own.into_iter().next() else {
            return self.explain_absence(id, person).await.map(|()| None);
        };
        let key = self.unwrap(own, asked_at).await?;
        self.cache.add(&key, false);
        // One that fails here, or takes too long, is tried again by the event that needs it.
        let fetching =
            stream::iter(others).for_each_concurrent(PARALLEL_CALLS, |stored| async move {
                if let Ok(key) = self.unwrap(stored, asked_at).await {
                    self.cache.add(&key, false);
                }
            });
        waiting(timeout(Duration::from_secs(1), fetching))
            .await
            .ok();
        Ok(Some(key))
    }

    /// A store that was restored from before a key was made has given its person's tombstone another id.
    async fn explain_absence(&self, id: &str, person: Option<&str>) -> Result<(), Error> {
        if let Some(person) = person.filter(|it| check_person(it).is_ok())
            && in_time(STORE, self.store.of_person(person))
                .await?
                .is_some_and(|it| it.wrapped.is_none())
        {
            return Ok(());
        }
        let message = format!(
            "the key store has neither the key {id} nor its tombstone: is it the writer's store, and has it lost no commits?"
        );
        Err(Error::new(ErrorKind::NotFound, message))
    }

    pub(super) fn master(&self) -> Result<&dyn MasterKey, Error> {
        let lacking = || {
            Error::new(
                ErrorKind::Config,
                "these keys have no master key, so they can only erase",
            )
        };
        self.masters.first().map(|it| &**it).ok_or_else(lacking)
    }

    pub(super) async fn wrap(
        &self,
        id: String,
        person: String,
        secret: &Secret,
    ) -> Result<StoredKey, Error> {
        let (master, context) = (self.master()?, wrapping_context(&id, &person));
        let wrapped = in_time("the master key", master.wrap(&secret.0, &context)).await?;
        Ok(StoredKey::new(id, person, master.id().into(), wrapped))
    }

    pub(super) async fn unwrap(
        &self,
        stored: StoredKey,
        asked_at: Instant,
    ) -> Result<Arc<Key>, Error> {
        let (
            StoredKey {
                id,
                person,
                wrapped,
            },
            mut secret,
        ) = (stored, None);
        if let Some((name, wrapped)) = wrapped {
            let lacking = || {
                let message = format!(
                    "the key {id} is wrapped by the master key {name:?}, which this process was not given"
                );
                unavailable(Error::new(ErrorKind::Config, message))
            };
            let master = self
                .masters
                .iter()
                .find(|it| it.id() == name)
                .ok_or_else(lacking)?;
            let key = in_time(
                "the master key",
                master.unwrap(&wrapped, &wrapping_context(&id, &person)),
            )
            .await;
            secret = Some(Secret(
                key.map_err(|error| error.during(format_args!("key {id}")))?,
            ));
        }
        Ok(Arc::new(Key {
            id,
            person,
            secret,
            asked_at,
        }))
    }
}
