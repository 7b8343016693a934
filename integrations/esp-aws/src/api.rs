//! Calling an AWS service that speaks JSON. Its own SDK would take minutes to build, for a few calls.

use std::time::Duration;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use aws_types::SdkConfig;
use aws_types::service_config::ServiceConfigKey;
use esp_core::{Error, ErrorKind};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::identity::{Identity, unsigned};

const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];
/// Glue's largest schema has 170,000 characters, each of which JSON may write as an escape.
const MAX_REPLY_BYTES: usize = 4 << 20;

/// A service, by the names that AWS's protocol has for it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Service {
    /// In its host's name, and in signatures.
    pub(crate) name: &'static str,
    /// In front of an operation's name.
    pub(crate) target: &'static str,
}

#[derive(Debug)]
pub(crate) struct Api {
    service: Service,
    identity: Identity,
    endpoint: Url,
    http: Client,
}

impl Api {
    pub(crate) fn new(config: &SdkConfig, service: Service) -> Result<Self, Error> {
        let identity = Identity::new(config)?;
        let endpoint = endpoint(config, service.name, &identity.region);
        let refuse = |message: String| Error::new(ErrorKind::Config, message);
        let endpoint = Url::parse(endpoint.trim())
            .ok()
            .filter(|it| ["http", "https"].contains(&it.scheme()));
        let endpoint = endpoint.ok_or_else(|| {
            refuse(format!(
                "the endpoint of AWS's `{}` is not an HTTP URL",
                service.name
            ))
        })?;
        let http = Client::builder().redirect(Policy::none()).build();
        let http =
            http.map_err(|cause| refuse("cannot start an HTTP client".into()).caused_by(cause))?;
        Ok(Self {
            service,
            identity,
            endpoint,
            http,
        })
    }

    /// Tries up to three times, all within the `deadline`.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        operation: &str,
        request: Value,
        deadline: Duration,
    ) -> Result<T, Error> {
        let (target, body) = (
            format!("{}.{operation}", self.service.target),
            request.to_string(),
        );
        let calling = async {
            for pause in PAUSES {
                match self.send(&target, &body).await {
                    Err(error) if error.kind() == ErrorKind::Unavailable => sleep(pause).await,
                    outcome => return outcome,
                }
            }
            self.send(&target, &body).await
        };
        let outcome = timeout(deadline, calling).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(unavailable(format!("no answer within {deadline:?}"))));
        outcome.map_err(|error| {
            error.during(format_args!("calling {}:{operation}", self.service.name))
        })
    }

    async fn send<T: DeserializeOwned>(&self, target: &str, body: &str) -> Result<T, Error> {
        let headers = [
            ("content-type", "application/x-amz-json-1.1"),
            ("x-amz-target", target),
        ];
        let payload = SignableBody::Bytes(body.as_bytes());
        let credentials = self.identity.credentials().await?;
        let request =
            SignableRequest::new("POST", self.endpoint.as_str(), headers.into_iter(), payload)
                .map_err(unsigned)?;
        let signed = self.identity.sign(
            credentials,
            self.service.name,
            SigningSettings::default(),
            request,
        )?;

        let mut request = self.http.post(self.endpoint.clone()).body(body.to_owned());
        for (name, value) in headers.into_iter().chain(signed.headers()) {
            request = request.header(name, value);
        }
        let response = request.send().await.map_err(unreachable)?;
        let (status, reply) = (response.status(), read(response).await?);
        if status.is_success() {
            return serde_json::from_slice(&reply)
                .map_err(|cause| unavailable("the answer is not AWS's").caused_by(cause));
        }
        let fault: Fault = serde_json::from_slice(&reply).unwrap_or_default();
        if fault.is_about_credentials() {
            self.identity.forget().await;
        }
        Err(fault.into_error(status))
    }
}

/// As AWS's SDKs choose it: one set in code, the service's own variable, the general one, or the region's.
fn endpoint(config: &SdkConfig, service: &str, region: &str) -> String {
    let key = ServiceConfigKey::builder()
        .service_id(service)
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url");
    let its_own =
        (config.service_config().zip(key.build().ok())).and_then(|(all, key)| all.load_config(key));
    let its_own = its_own.filter(|_| !config.get_origin("endpoint_url").is_client_config());
    its_own
        .or(config.endpoint_url().map(Into::into))
        .unwrap_or_else(|| {
            let fips = if config.use_fips() == Some(true) {
                "-fips"
            } else {
                ""
            };
            let china = if region.starts_with("cn-") { ".cn" } else { "" };
            format!("https://{service}{fips}.{region}.amazonaws.com{china}")
        })
}

async fn read(mut response: Response) -> Result<Vec<u8>, Error> {
    let mut reply = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        reply.extend_from_slice(&chunk);
        if reply.len() > MAX_REPLY_BYTES {
            return Err(unavailable(format!(
                "the answer has over {MAX_REPLY_BYTES} bytes"
            )));
        }
    }
    Ok(reply)
}

/// An error as AWS reports it. Nearly all have the status 400, so only the name tells them apart.
#[derive(Default, Deserialize)]
struct Fault {
    #[serde(rename = "__type", default)]
    name: String,
    /// Services spell it either way.
    message: Option<String>,
    #[serde(rename = "Message")]
    capitalised: Option<String>,
}

impl Fault {
    /// Less a namespace in front, or a link behind.
    fn name(&self) -> &str {
        let name = self.name.split(':').next().unwrap_or_default();
        name.rsplit('#').next().unwrap_or_default()
    }

    fn is_about_credentials(&self) -> bool {
        [
            "ExpiredTokenException",
            "UnrecognizedClientException",
            "InvalidSignatureException",
        ]
        .contains(&self.name())
    }

    fn into_error(self, status: StatusCode) -> Error {
        let kind = match self.name() {
            "EntityNotFoundException" | "NotFoundException" => ErrorKind::NotFound,
            "InvalidCiphertextException" => ErrorKind::Invalid,
            "AccessDeniedException" => ErrorKind::Forbidden,
            "" | "ThrottlingException" => ErrorKind::Unavailable,
            _ if self.is_about_credentials() || status.is_server_error() => ErrorKind::Unavailable,
            _ if status == StatusCode::TOO_MANY_REQUESTS => ErrorKind::Unavailable,
            _ => ErrorKind::Config,
        };
        // A complaint about a signature goes on to quote the request, with its session token.
        let said = self.message.as_ref().or(self.capitalised.as_ref());
        let said = said
            .and_then(|it| it.lines().next())
            .unwrap_or_default()
            .chars()
            .take(500);
        let said = String::from_iter(said.filter(|it| !it.is_control()));
        match self.name() {
            "" => Error::new(kind, format!("the answer is {status}, and not AWS's")),
            name => Error::new(kind, format!("{}: {said}", name.escape_debug())),
        }
    }
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

fn unreachable(cause: reqwest::Error) -> Error {
    unavailable("AWS cannot be reached").caused_by(cause)
}
