//! The client and its options.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use esp_core::__private::setup::{REGISTRY_URL, variable};
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::{Error, ErrorKind};
use reqwest::header::{HeaderName, HeaderValue};
use tokio::sync::OnceCell;

use crate::api::Api;
use crate::cache::Cache;
use crate::connection::Endpoint;
use crate::credentials::Credentials;
use crate::subject::Subject;
use crate::{Standing, SubjectStrategy, fetch, register};

/// A schema registry that speaks Confluent's API.
///
/// Clones share connections and a cache of schemas, until a setter changes how one of them
/// connects. Nothing is sent before the first call. `Debug` and errors show no credentials.
///
/// A schema with a cycle of references is `Invalid`, and one that the registry finds too large is a `Config` error.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    endpoint: Endpoint,
    strategy: SubjectStrategy,
    lookup_only: bool,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    api: OnceCell<Arc<Api>>,
    cache: Cache,
}

impl Registry {
    /// The registry at `url`, which may have a path, and a percent-encoded `user:password@`.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) unless it is an `http` URL, or an `https` one with the `tls`
    /// feature on.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Ok(Self {
            endpoint: Endpoint::parse(url.as_ref())?,
            strategy: SubjectStrategy::default(),
            lookup_only: false,
            shared: Arc::default(),
        })
    }

    /// The registry at the URL in `ESP_REGISTRY_URL`, as the `esp` command reads it.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config), naming the variable, if it is unset or blank, or if
    /// [`new`](Self::new) refuses the URL.
    pub fn from_env() -> Result<Self, Error> {
        let url = variable(REGISTRY_URL)?.ok_or_else(|| {
            let message = format!("{REGISTRY_URL} is not set: give it the schema registry's URL");
            Error::new(ErrorKind::Config, message)
        })?;
        Self::new(url).map_err(|error| error.during(REGISTRY_URL))
    }

    /// Signs in with a user name and password, or an API key and secret.
    pub fn basic_auth(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        let credentials = Credentials::basic(user.into(), password.into());
        self.reconnect(|endpoint| endpoint.credentials = credentials)
    }

    /// Signs in with a bearer token that does not change.
    pub fn bearer_token(self, token: impl Into<String>) -> Self {
        let credentials = Credentials::Bearer(token.into().into());
        self.reconnect(|endpoint| endpoint.credentials = credentials)
    }

    /// Signs in with whatever bearer token `provider` gives.
    ///
    /// It is asked before each request, within that request's timeout. Requests are rare, because
    /// schemas are cached. Its error is passed on, so it must not hold a secret.
    pub fn bearer_token_from<F, T, E>(self, provider: F) -> Self
    where
        F: Fn() -> T + Send + Sync + 'static,
        T: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>>,
    {
        self.reconnect(|endpoint| endpoint.credentials = Credentials::provided(provider))
    }

    /// Adds a header to each request. With a bearer token, Confluent Cloud needs `target-sr-cluster`
    /// and `Confluent-Identity-Pool-Id`.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if HTTP allows no such name or value.
    pub fn header(self, name: &str, value: &str) -> Result<Self, Error> {
        let (Ok(key), Ok(mut value)) = (
            HeaderName::try_from(name),
            HeaderValue::try_from(value.trim()),
        ) else {
            let message =
                format!("the registry's header {name:?} has a character that HTTP does not allow");
            return Err(Error::new(ErrorKind::Config, message));
        };
        value.set_sensitive(true);
        Ok(self.reconnect(|endpoint| drop(endpoint.headers.insert(key, value))))
    }

    /// Bounds each request, from connecting to the reply's last byte. The default is ten seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.reconnect(|endpoint| endpoint.timeout = timeout)
    }

    /// Trusts the certificate authorities in `pem`, in place of the system's. Needs the `tls`
    /// feature.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if `pem` holds no certificate.
    #[cfg(feature = "tls")]
    pub fn ca_certificates(self, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        match reqwest::Certificate::from_pem_bundle(pem.as_ref()) {
            Ok(roots) if !roots.is_empty() => Ok(self.reconnect(|it| it.roots.extend(roots))),
            _ => {
                let message = "the registry's CA certificates are not in PEM form";
                Err(Error::new(ErrorKind::Config, message))
            }
        }
    }

    /// Presents a client certificate: its chain in PEM, and its key in PKCS #8 PEM. Needs the `tls`
    /// feature.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if either cannot be read.
    #[cfg(feature = "tls")]
    pub fn client_certificate(
        self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, Error> {
        let identity = reqwest::Identity::from_pkcs8_pem(chain.as_ref(), key.as_ref());
        let identity = identity.map_err(|cause| {
            let message = "the registry's client certificate needs a PEM chain and a PKCS #8 key";
            Error::new(ErrorKind::Config, message).caused_by(cause)
        })?;
        Ok(self.reconnect(|endpoint| endpoint.identity = Some(identity)))
    }

    /// Chooses the subjects that schemas are registered under.
    pub fn subject_strategy(mut self, strategy: SubjectStrategy) -> Self {
        self.strategy = strategy;
        self
    }

    /// Never writes to the registry: a producer starts only if its schemas are already there.
    ///
    /// A subject whose compatibility level is weaker than its product's is logged, not changed.
    pub fn lookup_only(mut self) -> Self {
        self.lookup_only = true;
        self
    }

    /// What `esp provision` plans from. It only reads, and may change in any release.
    #[doc(hidden)]
    pub async fn standing(&self, registration: &Registration<'_>) -> Result<Standing, Error> {
        let subject = self.strategy.subject(registration)?;
        let standing = register::standing(self.api().await?, &subject, registration).await;
        standing.map_err(|error| self.at(&subject, error))
    }

    /// The newest schema of a subject, for `esp codegen`. It may change in any release.
    #[doc(hidden)]
    pub async fn latest(&self, subject: &str) -> Result<Schema, Error> {
        let subject = Subject::new(subject.into()).ok_or_else(|| {
            Error::new(
                ErrorKind::Invalid,
                format!("{subject:?} cannot name a subject"),
            )
        })?;
        let schema = fetch::latest(self.api().await?, &subject, &SchemaLimits::default()).await;
        schema.map_err(|error| self.at(&subject, error))
    }

    async fn avro(&self, wanted: fetch::Wanted, limits: SchemaLimits) -> Result<Schema, Error> {
        let (api, id) = (self.api().await?, wanted.0);
        let load = || fetch::schema(api.clone(), wanted.clone(), limits);
        let schema = self.shared.cache.get(wanted.clone(), limits, load).await;
        schema.map_err(|error| self.at_id(id, error))
    }

    fn at_id(&self, id: SchemaId, error: Error) -> Error {
        error.during(format_args!("schema {id} at {}", self.endpoint.url()))
    }

    fn at(&self, subject: &Subject, error: Error) -> Error {
        error.during(format_args!(
            "subject `{subject}` at {}",
            self.endpoint.url()
        ))
    }

    fn reconnect(mut self, change: impl FnOnce(&mut Endpoint)) -> Self {
        change(&mut self.endpoint);
        self.shared = Arc::default();
        self
    }

    async fn api(&self) -> Result<&Arc<Api>, Error> {
        let connect = || async {
            let endpoint = self.endpoint.clone();
            // Making an HTTP client reads the system's certificates from disk.
            let made = tokio::task::spawn_blocking(|| Api::new(endpoint).map(Arc::new)).await;
            made.map_err(|cause| {
                Error::new(ErrorKind::Unavailable, "cannot make an HTTP client").caused_by(cause)
            })?
        };
        self.shared.api.get_or_try_init(connect).await
    }
}

#[async_trait]
impl SchemaRegistry for Registry {
    async fn register(&self, registration: &Registration<'_>) -> Result<u32, Error> {
        let subject = self.strategy.subject(registration)?;
        let api = self.api().await?;
        let id = if self.lookup_only {
            register::look_up(api, &subject, registration).await
        } else {
            register::register(api, &subject, registration).await
        };
        id.map_err(|error| self.at(&subject, error))
    }

    async fn schema(&self, id: SchemaId, limits: &SchemaLimits) -> Result<Schema, Error> {
        self.avro((id, None), *limits).await
    }

    async fn schema_under(
        &self,
        subject: &str,
        id: SchemaId,
        limits: &SchemaLimits,
    ) -> Result<Schema, Error> {
        self.avro((id, Some(subject.into())), *limits).await
    }

    async fn protobuf_schema(
        &self,
        subject: &str,
        id: SchemaId,
        limits: &SchemaLimits,
    ) -> Result<String, Error> {
        let text = fetch::protobuf(self.api().await?, id, subject, limits).await;
        text.map_err(|error| self.at_id(id, error))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry")
            .field("url", &self.endpoint.url())
            .field("strategy", &self.strategy)
            .field("lookup_only", &self.lookup_only)
            .finish_non_exhaustive()
    }
}
