//! An issuer's public keys, which it may change at any time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};

use crate::issuer::Endpoint;

/// Anybody can send a token with an unknown key, so this is all that they can make the issuer bear.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);
/// For how many times their usual age keys still serve while the issuer is down.
const GRACE: u32 = 12;
const FAILURES: &str = "esp_token_key_failures_total";

struct Key {
    id: Option<String>,
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

pub(crate) struct KeySet {
    keys: Vec<Key>,
    fetched_at: Instant,
}

impl KeySet {
    async fn fetch(from: &Endpoint) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Published {
            keys: Vec<Value>,
        }
        // A set may also hold keys for encryption, and kinds that we do not know.
        let usable = |json: Value| {
            let algorithm = json
                .get("alg")
                .map(Algorithm::deserialize)
                .transpose()
                .ok()?;
            json.get("use").is_none_or(|it| it == "sig").then_some(())?;
            let jwk: Jwk = serde_json::from_value(json).ok()?;
            let key = DecodingKey::from_jwk(&jwk)
                .ok()
                .filter(|it| it.family() != AlgorithmFamily::Hmac)?;
            Some(Key {
                id: jwk.common.key_id,
                algorithm,
                key,
            })
        };
        let keys = from
            .get::<Published>()
            .await?
            .keys
            .into_iter()
            .filter_map(usable)
            .collect();
        Ok(Self {
            keys,
            fetched_at: Instant::now(),
        })
    }

    /// Those that may have signed a token with this header.
    pub(crate) fn candidates(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fits = |key: &&Key| {
            (header.kid.is_none() || key.id == header.kid)
                && key.key.family() == header.alg.family()
                && key.algorithm.is_none_or(|it| it == header.alg)
        };
        self.keys.iter().filter(fits).map(|it| &it.key)
    }
}

pub(crate) struct Keys {
    endpoint: Endpoint,
    set: RwLock<Arc<KeySet>>,
    fetching: Arc<Mutex<LastFetch>>,
    /// Whether the last fetch failed. Then nobody whose key is known waits for the next.
    is_down: AtomicBool,
}

struct LastFetch {
    began_at: Instant,
    result: Result<(), Error>,
}

impl Keys {
    pub(crate) async fn of(issuer: &str) -> Result<Self, Error> {
        metrics::describe_counter!(FAILURES, "Failures to fetch the keys of the tokens' issuer");
        metrics::counter!(FAILURES).increment(0);
        let endpoint = Endpoint::new(&Endpoint::describe(issuer).await?.jwks_uri)?;
        let set = KeySet::fetch(&endpoint).await?;
        if set.keys.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                "it publishes no RSA, ECDSA or EdDSA key for signatures",
            ));
        }
        let fetching = Mutex::new(LastFetch {
            began_at: set.fetched_at,
            result: Ok(()),
        });
        Ok(Self {
            endpoint,
            set: RwLock::new(Arc::new(set)),
            fetching: Arc::new(fetching),
            is_down: AtomicBool::new(false),
        })
    }

    fn current(&self) -> Arc<KeySet> {
        Arc::clone(&self.set.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The keys by which to judge a token. They are fetched again if they are older than `max_age`, or lack its key.
    pub(crate) async fn for_token(
        self: &Arc<Self>,
        header: &Header,
        max_age: Duration,
    ) -> Result<Arc<KeySet>, Error> {
        let (arrived_at, set) = (Instant::now(), self.current());
        let (age, turn) = (set.fetched_at.elapsed(), Arc::clone(&self.fetching));
        let is_down = || self.is_down.load(Relaxed);
        if set.candidates(header).next().is_none() || age > max_age.saturating_mul(GRACE) {
            let last = turn.lock_owned().await;
            // All who were waiting when a fetch began share its result.
            match last.began_at >= arrived_at {
                true => last.result.clone()?,
                false => self.fetch(last).await?,
            }
        } else if age > max_age && !is_down() {
            let last = turn.lock_owned().await;
            if !is_down() && Arc::ptr_eq(&set, &self.current()) {
                self.fetch(last).await.ok();
            }
        } else if age > max_age
            && let Ok(last) = turn.try_lock_owned()
            && last.began_at.elapsed() > (max_age / 10).max(BETWEEN_FETCHES)
        {
            drop(self.fetch(last));
        }
        Ok(self.current())
    }

    /// It runs as a task, or a client could keep a withdrawn key alive by hanging up.
    fn fetch(
        self: &Arc<Self>,
        mut last: OwnedMutexGuard<LastFetch>,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let keys = Arc::clone(self);
        let task = tokio::spawn(async move {
            sleep_until(last.began_at + BETWEEN_FETCHES).await;
            last.began_at = Instant::now();
            let fetched = KeySet::fetch(&keys.endpoint).await.inspect_err(|error| {
                metrics::counter!(FAILURES).increment(1);
                tracing::warn!("cannot fetch the keys that sign tokens: {error:#}");
            });
            last.result = fetched.map(|set| {
                *keys.set.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(set)
            });
            keys.is_down.store(last.result.is_err(), Relaxed);
            last.result.clone()
        });
        async {
            task.await.unwrap_or_else(|stopped| {
                Err(Error::new(ErrorKind::Unavailable, stopped.to_string()))
            })
        }
    }
}
