//! Signing a person in: OpenID Connect's code flow, with PKCE.

use std::borrow::Cow;
use std::{fmt, io};

use esp_core::{Error, ErrorKind};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    ExtraTokenFields,
};
use oauth2::{
    HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError,
    Scope,
};
use oauth2::{StandardRevocableToken, StandardTokenResponse, TokenUrl};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Verifier;
use crate::issuer::{Endpoint, Fault, body_of};
use crate::verifier::refuse;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct IdToken {
    id_token: String,
}

impl ExtraTokenFields for IdToken {}

type Client<Set> = oauth2::Client<
    BasicErrorResponse,
    StandardTokenResponse<IdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Set,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Set,
>;

/// An OpenID Connect provider, as one of its confidential clients sees it.
pub struct Provider {
    client: Client<EndpointSet>,
    tokens: Endpoint,
    verifier: Verifier,
    scopes: Vec<String>,
}

/// A sign-in that has begun. Keep it with the browser that began it, where nobody else can read or change it.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    redirect: RedirectUrl,
}

impl Provider {
    /// Reads a provider's metadata and keys. It asks for the scopes `openid` and `profile`.
    ///
    /// # Errors
    ///
    /// As [`Verifier::discover`], and [`Config`](ErrorKind::Config) if it has no code flow.
    pub async fn discover(
        issuer: &str,
        client_id: &str,
        client_secret: &str,
    ) -> Result<Self, Error> {
        let (verifier, metadata) = (
            Verifier::discover(issuer, client_id).await?,
            Endpoint::describe(issuer).await?,
        );
        let endpoint = |url: Option<String>| {
            Endpoint::new(&url.ok_or_else(|| {
                Error::new(
                    ErrorKind::Config,
                    format!("{issuer:?} does not sign people in"),
                )
            })?)
        };
        let (start, tokens) = (
            endpoint(metadata.authorization_endpoint)?,
            endpoint(metadata.token_endpoint)?,
        );
        let client = Client::<EndpointNotSet>::new(ClientId::new(client_id.into()))
            .set_client_secret(ClientSecret::new(client_secret.into()))
            .set_auth_uri(AuthUrl::from_url(start.url))
            .set_token_uri(TokenUrl::from_url(tokens.url.clone()));
        Ok(Self {
            client,
            tokens,
            verifier,
            scopes: vec!["openid".into(), "profile".into()],
        })
    }

    /// Asks for one more scope, such as the one that brings a person's roles.
    #[must_use]
    pub fn scope(mut self, name: impl Into<String>) -> Self {
        self.scopes.push(name.into());
        self
    }

    /// Gives the URL to send a browser to, from which it comes back to `redirect`. With `afresh`, the provider
    /// asks who they are even if it knows.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if `redirect` is no URL.
    #[doc(hidden)]
    pub fn begin(&self, redirect: &str, afresh: bool) -> Result<(String, Attempt), Error> {
        let redirect = RedirectUrl::new(redirect.into());
        let redirect = redirect.map_err(|cause| {
            Error::new(ErrorKind::Config, "the redirect is no URL").caused_by(cause)
        })?;
        let ((challenge, verifier), nonce) = (
            PkceCodeChallenge::new_random_sha256(),
            CsrfToken::new_random().into_secret(),
        );
        let request = self
            .client
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge);
        let request = request
            .add_scopes(self.scopes.iter().cloned().map(Scope::new))
            .add_extra_param("nonce", &nonce);
        let request = if afresh {
            request.add_extra_param("prompt", "login")
        } else {
            request
        };
        let (url, state) = request.set_redirect_uri(Cow::Borrowed(&redirect)).url();
        Ok((
            url.into(),
            Attempt {
                state: state.into_secret(),
                nonce,
                verifier: verifier.into_secret(),
                redirect,
            },
        ))
    }

    /// Takes the `state` and the `code` with which the browser came back, and gives the claims of its verified ID token.
    ///
    /// # Errors
    ///
    /// [`Forbidden`](ErrorKind::Forbidden) if they are not this attempt's, or the provider or the token is refused.
    /// [`Unavailable`](ErrorKind::Unavailable) if the provider does not answer.
    #[doc(hidden)]
    pub async fn finish(&self, attempt: Attempt, state: &str, code: &str) -> Result<Value, Error> {
        if state != attempt.state {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "the answer is to another sign-in",
            ));
        }
        let http = |request| {
            let client = self.tokens.client.clone();
            async move { send(client, request).await.map_err(io::Error::other) }
        };
        let exchange = self
            .client
            .exchange_code(AuthorizationCode::new(code.into()))
            .set_redirect_uri(Cow::Owned(attempt.redirect));
        let answer = exchange
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier))
            .request_async(&http)
            .await;
        let answer = answer.map_err(|error| match error {
            RequestTokenError::ServerResponse(why) => {
                Error::new(ErrorKind::Forbidden, format!("the provider says {why}"))
            }
            other => {
                Error::new(ErrorKind::Unavailable, "the provider gave no ID token").caused_by(other)
            }
        })?;
        let claims = self
            .verifier
            .claims(&answer.extra_fields().id_token)
            .await?;
        match () {
            () if claims["nonce"] != attempt.nonce => Err(refuse("it is from another sign-in")),
            () if claims
                .get("azp")
                .is_some_and(|it| it != self.client.client_id().as_str()) =>
            {
                Err(refuse("it was issued to another client"))
            }
            () => Ok(claims),
        }
    }
}

async fn send(client: reqwest::Client, request: HttpRequest) -> Result<HttpResponse, Fault> {
    let (response, mut answer) = (
        client.execute(request.try_into()?).await?,
        HttpResponse::default(),
    );
    (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
    *answer.body_mut() = body_of(response).await?;
    Ok(answer)
}

impl Attempt {
    /// The `state` with which its browser will come back.
    pub fn state(&self) -> &str {
        &self.state
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Provider").field(&self.verifier).finish()
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").finish_non_exhaustive()
    }
}
