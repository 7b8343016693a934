//! How requests are signed in.

use std::error::Error as StdError;
use std::sync::Arc;

use esp_core::{Error, ErrorKind};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use reqwest::RequestBuilder;
use secrecy::{ExposeSecret, SecretString};

type Fetched = Result<String, Box<dyn StdError + Send + Sync>>;

#[derive(Clone)]
pub(crate) enum Credentials {
    None,
    Basic(SecretString, SecretString),
    Bearer(SecretString),
    Provided(Arc<dyn Fn() -> BoxFuture<'static, Fetched> + Send + Sync>),
}

impl Credentials {
    pub(crate) fn basic(user: String, password: String) -> Self {
        Self::Basic(user.into(), password.into())
    }

    pub(crate) fn provided<F, T, E>(provider: F) -> Self
    where
        F: Fn() -> T + Send + Sync + 'static,
        T: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>>,
    {
        Self::Provided(Arc::new(move || provider().map_err(|e| e.into()).boxed()))
    }

    pub(crate) async fn sign(&self, request: RequestBuilder) -> Result<RequestBuilder, Error> {
        // A token that was read from a file usually ends in a newline, which no header can hold.
        Ok(match self {
            Self::None => request,
            Self::Basic(user, password) => {
                request.basic_auth(user.expose_secret(), Some(password.expose_secret()))
            }
            Self::Bearer(token) => request.bearer_auth(token.expose_secret().trim()),
            Self::Provided(provider) => {
                let token = provider().await.map_err(|cause| {
                    Error::new(ErrorKind::Unavailable, "the token provider failed").caused_by(cause)
                })?;
                request.bearer_auth(token.trim())
            }
        })
    }
}
