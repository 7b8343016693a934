//! An issuer's public keys, which it may change at any time.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};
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
    fetching: Mutex<LastFetch>,
}

struct LastFetch {
    began_at: Instant,
    /// `None` if its request was dropped.
    result: Option<Result<(), Error>>,
}

impl Keys {
    pub(crate) async fn of(issuer: &str) -> Result<Self, Error> {
        metrics::describe_counter!(FAILURES, "Failures to fetch the keys of the tokens' issuer");
        metrics::counter!(FAILURES).increment(0);
        let endpoint = Endpoint::of_keys(issuer).await?;
        let set = KeySet::fetch(&endpoint).await?;
        if set.keys.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                "it publishes no RSA, ECDSA or EdDSA key for signatures",
            ));
        }
        let fetching = Mutex::new(LastFetch {
            began_at: set.fetched_at,
            result: Some(Ok(())),
        });
        Ok(Self {
            endpoint,
            set: RwLock::new(Arc::new(set)),
            fetching,
        })
    }

    fn current(&self) -> Arc<KeySet> {
        Arc::clone(&self.set.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The keys by which to judge a token. They are fetched again if they are older than `max_age`, or lack its key.
    pub(crate) async fn for_token(
        &self,
        header: &Header,
        max_age: Duration,
    ) -> Result<Arc<KeySet>, Error> {
        let (arrived_at, set) = (Instant::now(), self.current());
        let age = set.fetched_at.elapsed();
        if set.candidates(header).next().is_none() || age > max_age.saturating_mul(GRACE) {
            let mut last = self.fetching.lock().await;
            // All who were waiting when a fetch began share its result.
            match last.result.clone().filter(|_| last.began_at >= arrived_at) {
                Some(result) => result?,
                None => self.fetch(&mut last).await?,
            }
        } else if age > max_age
            && let Ok(mut last) = self.fetching.try_lock()
            && last.began_at.elapsed() > (max_age / 10).max(BETWEEN_FETCHES)
        {
            self.fetch(&mut last).await.ok();
        }
        Ok(self.current())
    }

    async fn fetch(&self, last: &mut MutexGuard<'_, LastFetch>) -> Result<(), Error> {
        sleep_until(last.began_at + BETWEEN_FETCHES).await;
        (last.began_at, last.result) = (Instant::now(), None);
        let fetched = KeySet::fetch(&self.endpoint).await.inspect_err(|error| {
            metrics::counter!(FAILURES).increment(1);
            tracing::warn!("cannot fetch the keys that sign tokens: {error:#}");
        });
        let result = fetched
            .map(|set| *self.set.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(set));
        last.result.insert(result).clone()
    }
}
