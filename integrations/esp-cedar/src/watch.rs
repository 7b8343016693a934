//! Taking up changed files.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use cedar_policy::Validator;
use esp_core::{Error, ErrorKind};

use crate::files::{self, Sources};
use crate::set::Set;

const INTERVAL: Duration = Duration::from_secs(1);
const STALE: &str = "esp_policies_stale";

/// Whether the files hold the policies that are in use. It displays as one line, with the file and the line of a mistake.
///
/// The old policies still rule while the files are bad, so let it raise an alert and not fail a readiness probe.
#[derive(Clone)]
pub struct Health {
    pub(crate) set: Arc<Set>,
    mistake: Option<String>,
}

impl Health {
    /// False while the files cannot be read, or have a mistake.
    pub fn is_current(&self) -> bool {
        self.mistake.is_none()
    }

    /// The digest of the set in use, as its rulings give it.
    pub fn digest(&self) -> &str {
        &self.set.digest
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.mistake {
            None => write!(f, "ruling by {}", self.digest()),
            Some(mistake) => write!(f, "still ruling by {}, because of {mistake}", self.digest()),
        }
    }
}

impl fmt::Debug for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Health({self})")
    }
}

/// The set in use. Its files are watched until it is dropped.
pub(crate) struct Watched(RwLock<Health>);

impl Watched {
    pub(crate) async fn load(
        action: &'static str,
        path: PathBuf,
        validator: Validator,
    ) -> Result<Arc<Self>, Error> {
        metrics::describe_gauge!(
            STALE,
            "1 while the policies' files are bad, and an older set rules"
        );
        let watcher = Watcher {
            action,
            path,
            validator: Arc::new(validator),
        };
        let sources = watcher.read().await;
        let set = watcher.compile(sources.clone()).await;
        let set = set.map_err(|mistake| {
            Error::new(
                ErrorKind::Config,
                format!("cannot load the policies on {action}: {mistake}"),
            )
        })?;
        let watched = Arc::new(Self(RwLock::new(Health { set, mistake: None })));
        watcher.report(false);
        tokio::spawn(watcher.run(Arc::downgrade(&watched), sources));
        Ok(watched)
    }

    pub(crate) fn now(&self) -> Health {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

struct Watcher {
    action: &'static str,
    path: PathBuf,
    validator: Arc<Validator>,
}

type Reading = Result<Sources, String>;

impl Watcher {
    fn report(&self, is_stale: bool) {
        let path = self.path.display().to_string();
        metrics::gauge!(STALE, "action" => self.action, "path" => path).set(u8::from(is_stale));
    }

    async fn read(&self) -> Reading {
        let path = self.path.clone();
        blocking(move || files::read(&path)).await
    }

    async fn compile(&self, sources: Reading) -> Result<Arc<Set>, String> {
        let validator = Arc::clone(&self.validator);
        blocking(move || Set::compile(&sources?, &validator).map(Arc::new)).await
    }

    async fn run(self, watched: Weak<Watched>, mut taken: Reading) {
        let mut seen = taken.clone();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let Some(watched) = watched.upgrade() else {
                return self.report(false);
            };
            let before = std::mem::replace(&mut seen, self.read().await);
            // A file that is half written may be valid, and lack its last `forbid`.
            if seen == before && seen != taken {
                taken = seen.clone();
                let health = match self.compile(seen.clone()).await {
                    Ok(set) => Health { set, mistake: None },
                    Err(mistake) => Health {
                        mistake: Some(mistake),
                        ..watched.now()
                    },
                };
                match health.is_current() {
                    true => {
                        tracing::info!(action = self.action, "the policies have changed: {health}")
                    }
                    false => tracing::error!(
                        action = self.action,
                        "the changed policies are refused: {health}"
                    ),
                }
                self.report(!health.is_current());
                *watched.0.write().unwrap_or_else(PoisonError::into_inner) = health;
            }
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|stopped| Err(stopped.to_string()))
}
