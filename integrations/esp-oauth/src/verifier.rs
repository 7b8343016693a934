//! Checking a token.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use jsonwebtoken::crypto::CryptoProvider;
use jsonwebtoken::errors::ErrorKind as Fault;
use jsonwebtoken::{AlgorithmFamily, Validation};
use serde_json::Value;

use crate::keys::Keys;
use crate::token::{Names, Token};

const MAX_TOKEN_BYTES: usize = 16 << 10;
const CLOCK_SKEW_SECONDS: u64 = 30;

/// Checks the signature, algorithm, issuer, audience and times of access tokens. It is cheap to clone.
#[derive(Clone)]
pub struct Verifier {
    issuer: String,
    audience: String,
    keys: Arc<Keys>,
    max_key_age: Duration,
    names: Names,
}

impl Verifier {
    /// Reads an issuer's metadata and its keys. Only tokens whose `aud` has `audience` will pass.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable) if the issuer does not answer with those, and
    /// [`Config`](ErrorKind::Config) if it goes by another name, or uses plain HTTP beyond loopback.
    pub async fn discover(issuer: &str, audience: &str) -> Result<Self, Error> {
        // Without one, jsonwebtoken panics.
        if CryptoProvider::try_get_default().is_none() {
            let message = "this build has two of jsonwebtoken's backends: call its `CryptoProvider::install_default` first";
            return Err(Error::new(ErrorKind::Config, message));
        }
        let keys = Keys::of(issuer)
            .await
            .map_err(|error| error.during(format!("cannot use the issuer {issuer:?}")))?;
        Ok(Self {
            issuer: issuer.into(),
            audience: audience.into(),
            keys: Arc::new(keys),
            max_key_age: Duration::from_secs(300),
            names: Names {
                client: vec!["client_id".into(), "azp".into()],
                person: "sub".into(),
            },
        })
    }

    /// Sets the claim that names the client, in place of `client_id` or else `azp`. A name that starts
    /// with `/` is a JSON pointer, such as `/act/sub`.
    #[must_use]
    pub fn client_claim(mut self, name: impl Into<String>) -> Self {
        self.names.client = vec![name.into()];
        self
    }

    /// Sets the claim that names the person, in place of `sub`. A token without it acts for nobody.
    #[must_use]
    pub fn person_claim(mut self, name: impl Into<String>) -> Self {
        self.names.person = name.into();
        self
    }

    /// Sets how long a key that the issuer has withdrawn may still be accepted: 5 minutes by default, and
    /// twelve times as long while the issuer is down. A new key is fetched with its first token.
    #[must_use]
    pub fn max_key_age(mut self, age: Duration) -> Self {
        self.max_key_age = age.max(Duration::from_secs(1));
        self
    }

    /// The issuer's URL.
    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// Verifies a bearer token. Clocks may differ by 30 s.
    ///
    /// # Errors
    ///
    /// [`Forbidden`](ErrorKind::Forbidden) if it does not pass, with a message that quotes none of it.
    /// [`Unavailable`](ErrorKind::Unavailable) if that depends on keys which cannot be fetched.
    pub async fn verify(&self, token: &str) -> Result<Token, Error> {
        Token::read(&self.claims(token).await?, &self.names).map_err(|why| refuse(&why))
    }

    pub(crate) async fn claims(&self, token: &str) -> Result<Value, Error> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(refuse("it has over 16 KiB"));
        }
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|it| it.alg.family() != AlgorithmFamily::Hmac);
        let header = header
            .ok_or_else(|| refuse("it is not a JWT that is signed with RSA, ECDSA or EdDSA"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW_SECONDS);

        let keys = self.keys.for_token(&header, self.max_key_age).await?;
        for key in keys.candidates(&header) {
            let why = match jsonwebtoken::decode::<Value>(token, key, &validation)
                .map_err(|it| it.into_kind())
            {
                Ok(verified) => return Ok(verified.claims),
                Err(Fault::ExpiredSignature) => "it has expired".into(),
                Err(Fault::ImmatureSignature) => "it is not valid yet".into(),
                Err(Fault::InvalidIssuer) => "it is from another issuer".into(),
                Err(Fault::InvalidAudience) => "it is for another audience".into(),
                Err(Fault::MissingRequiredClaim(name) | Fault::InvalidClaimFormat(name)) => {
                    format!("it has no usable claim {name}")
                }
                Err(_) => continue,
            };
            return Err(refuse(&why));
        }
        Err(refuse("none of the issuer's keys has signed it"))
    }
}

pub(crate) fn refuse(why: &str) -> Error {
    Error::new(ErrorKind::Forbidden, format!("the token is refused: {why}"))
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier")
            .field("issuer", &self.issuer)
            .field("audience", &self.audience)
            .finish_non_exhaustive()
    }
}
