//! Who a request is from, and what they may propose: the server's part as an OAuth resource.

use std::collections::BTreeSet;

use axum::Json;
use axum::http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use esp_core::{Actor, Error, ErrorKind};
use esp_oauth::{Token, Verifier};
use esp_outbox::proposer::Caller;
use serde_json::{Value, json};

use crate::offer::Offer;
use crate::server::config;

pub(crate) enum Access {
    Tokens(Verifier),
    Open(Caller),
}

/// Where clients reach the server.
pub(crate) struct Resource {
    url: String,
    pub(crate) origin: String,
    pub(crate) host: String,
    pub(crate) path: String,
}

/// The party behind a request. Nothing that the request says of its client counts.
#[derive(Clone)]
pub(crate) struct Agent {
    pub(crate) caller: Caller,
    token: Option<Token>,
}

pub(crate) enum Unauthorised {
    NoToken,
    BadToken(Error),
    NoKeys,
    /// It needs one of these.
    NoScope(String),
}

impl Agent {
    pub(crate) fn may_use(&self, offer: &Offer) -> bool {
        self.token
            .as_ref()
            .is_none_or(|it| it.has_scope(&offer.scope))
    }
}

impl Access {
    pub(crate) async fn identify(
        &self,
        headers: &HeaderMap,
        offers: &[Offer],
    ) -> Result<Agent, Unauthorised> {
        let verifier = match self {
            Self::Open(caller) => {
                return Ok(Agent {
                    caller: caller.clone(),
                    token: None,
                });
            }
            Self::Tokens(verifier) => verifier,
        };
        let credentials = headers
            .get(AUTHORIZATION)
            .and_then(|it| it.to_str().ok()?.split_once(' '));
        let (_, token) = credentials
            .filter(|it| it.0.eq_ignore_ascii_case("bearer"))
            .ok_or(Unauthorised::NoToken)?;
        let token = verifier
            .verify(token.trim())
            .await
            .map_err(|error| match error.kind() {
                ErrorKind::Forbidden => Unauthorised::BadToken(error),
                _ => Unauthorised::NoKeys,
            })?;
        let caller = Caller::new(
            Actor::ai_agent(token.client()),
            token.person().map(Actor::human),
        );
        let agent = Agent {
            caller,
            token: Some(token),
        };
        match offers.iter().any(|it| agent.may_use(it)) {
            true => Ok(agent),
            false => Err(Unauthorised::NoScope(scopes(offers).join(" "))),
        }
    }
}

fn scopes(offers: &[Offer]) -> Vec<&str> {
    Vec::from_iter(BTreeSet::from_iter(offers.iter().map(|it| &*it.scope)))
}

impl Resource {
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        // axum would take other characters in a path for a pattern.
        let is_plain = |uri: &Uri| {
            uri.path()
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "/-._~".contains(it))
        };
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|it| is_plain(it) && !url.contains(['?', '#', '@']));
        let parts = uri
            .as_ref()
            .and_then(|it| Some((it.scheme_str()?, it.authority()?, it.path())));
        let Some((scheme @ ("http" | "https"), authority, path)) = parts else {
            return Err(config(format!(
                "{url:?} is not a plain URL such as https://agents.acme.com/mcp"
            )));
        };
        let (origin, host) = (format!("{scheme}://{authority}"), authority.host().into());
        Ok(Self {
            url: url.into(),
            origin,
            host,
            path: path.into(),
        })
    }

    /// As RFC 9728 derives it.
    pub(crate) fn metadata_path(&self) -> String {
        let path = if self.path == "/" { "" } else { &self.path };
        format!("/.well-known/oauth-protected-resource{path}")
    }

    pub(crate) fn metadata(&self, verifier: &Verifier, offers: &[Offer]) -> Value {
        json!({
            "resource": self.url,
            "authorization_servers": [verifier.issuer()],
            "scopes_supported": scopes(offers),
            "bearer_methods_supported": ["header"],
        })
    }
}

impl Unauthorised {
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::NoToken => "no-token",
            Self::BadToken(_) => "bad-token",
            Self::NoKeys => "no-keys",
            Self::NoScope(_) => "no-scope",
        }
    }

    /// The challenge of RFC 6750, from which a client learns where to get a token and what to ask for.
    pub(crate) fn into_response(self, resource: &Resource, offers: &[Offer]) -> Response {
        let all = scopes(offers).join(" ");
        let (status, code, why, scope) = match self {
            Self::NoToken => (
                StatusCode::UNAUTHORIZED,
                None,
                "send a bearer token".into(),
                all,
            ),
            Self::BadToken(why) => (
                StatusCode::UNAUTHORIZED,
                Some("invalid_token"),
                why.to_string(),
                all,
            ),
            Self::NoScope(scope) => (
                StatusCode::FORBIDDEN,
                Some("insufficient_scope"),
                format!("the token lacks the scope {scope}"),
                scope,
            ),
            Self::NoKeys => {
                let why = "the keys of the token's issuer cannot be fetched";
                return (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "5")], why)
                    .into_response();
            }
        };
        let error = code
            .map(|code| format!("error=\"{code}\", "))
            .unwrap_or_default();
        let metadata = format!("{}{}", resource.origin, resource.metadata_path());
        let challenge =
            format!("Bearer {error}scope=\"{scope}\", resource_metadata=\"{metadata}\"");
        let body = json!({ "error": code.unwrap_or("unauthorized"), "error_description": why });
        (status, [(WWW_AUTHENTICATE, challenge)], Json(body)).into_response()
    }
}
