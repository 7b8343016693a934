//! Talking to an authorisation server.

use std::net::IpAddr;
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;

pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A URL that is safe to take keys from, or to send a secret to.
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) client: Client,
}

/// What an issuer says of itself.
#[derive(Deserialize)]
pub(crate) struct Metadata {
    issuer: String,
    pub(crate) jwks_uri: String,
    #[cfg(feature = "sign-in")]
    pub(crate) authorization_endpoint: Option<String>,
    #[cfg(feature = "sign-in")]
    pub(crate) token_endpoint: Option<String>,
}

impl Endpoint {
    pub(crate) fn new(text: &str) -> Result<Self, Error> {
        let refuse = |why: &str| Error::new(ErrorKind::Config, format!("the URL {text:?} {why}"));
        let url = Url::parse(text).map_err(|cause| refuse("is not valid").caused_by(cause))?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        match url.scheme() {
            "https" if !cfg!(feature = "tls") => return Err(refuse("needs the `tls` feature")),
            "https" => {}
            "http" if is_loopback => {}
            _ => {
                return Err(refuse(
                    "must begin with `https://`, unless it is on loopback",
                ));
            }
        }
        let builder = Client::builder().redirect(Policy::none()).timeout(TIMEOUT);
        // Another crate in the build may have made rustls the default.
        #[cfg(feature = "tls")]
        let builder = builder.tls_backend_native();
        let client = if is_loopback {
            builder.no_proxy()
        } else {
            builder
        }
        .build();
        Ok(Self {
            url,
            client: client.map_err(|cause| refuse("can have no client").caused_by(cause))?,
        })
    }

    /// Reads an issuer's metadata, from OpenID Connect's place or else from RFC 8414's.
    pub(crate) async fn describe(issuer: &str) -> Result<Metadata, Error> {
        let mut at = Self::new(issuer)?;
        let path = at.url.path().trim_end_matches('/').to_owned();
        at.url
            .set_path(&format!("{path}/.well-known/openid-configuration"));
        let metadata: Metadata = match at.get().await {
            Ok(metadata) => metadata,
            Err(first) => {
                at.url
                    .set_path(&format!("/.well-known/oauth-authorization-server{path}"));
                at.get().await.map_err(|_| first)?
            }
        };
        if metadata.issuer != issuer {
            let message = format!(
                "it calls itself {:?}, and the two must be spelt alike",
                metadata.issuer
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(metadata)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let read = async {
            let response = self.client.get(self.url.clone()).send().await?;
            if !response.status().is_success() {
                return Err(format!("it answers {}", response.status()).into());
            }
            Ok::<_, Fault>(serde_json::from_slice(&body_of(response).await?)?)
        };
        read.await.map_err(|cause| {
            Error::new(ErrorKind::Unavailable, format!("cannot read {}", self.url)).caused_by(cause)
        })
    }
}

pub(crate) async fn body_of(mut response: Response) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_BYTES {
            return Err(format!("it has over {MAX_BYTES} bytes").into());
        }
    }
    Ok(body)
}
