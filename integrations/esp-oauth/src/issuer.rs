//! Talking to an authorisation server.

use std::net::IpAddr;
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;

/// A URL that is safe to take keys from.
pub(crate) struct Endpoint {
    url: Url,
    client: Client,
}

impl Endpoint {
    fn new(text: &str) -> Result<Self, Error> {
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

    /// Finds where an issuer publishes its keys, by OpenID Connect's metadata or else by RFC 8414's.
    pub(crate) async fn of_keys(issuer: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Metadata {
            issuer: String,
            jwks_uri: String,
        }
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
        Self::new(&metadata.jwks_uri)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let read = async {
            let mut response = self.client.get(self.url.clone()).send().await?;
            if !response.status().is_success() {
                return Err(format!("it answers {}", response.status()).into());
            }
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                body.extend(chunk);
                if body.len() > MAX_BYTES {
                    return Err(format!("it has over {MAX_BYTES} bytes").into());
                }
            }
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(serde_json::from_slice(&body)?)
        };
        read.await.map_err(|cause| {
            Error::new(ErrorKind::Unavailable, format!("cannot read {}", self.url)).caused_by(cause)
        })
    }
}
