//! Verifies OAuth access tokens that are JWTs, against the keys that their issuer publishes.
//!
//! The feature `sign-in` adds OpenID Connect's code flow. An issuer with an `https` URL needs the feature `tls`.
//!
//! ```
//! # use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
//! # use p256::pkcs8::EncodePrivateKey;
//! # use serde_json::json;
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let key = EncodingKey::from_ec_der(p256::SecretKey::from_slice(&[1; 32])?.to_pkcs8_der()?.as_bytes());
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let issuer = format!("http://{}", listener.local_addr()?);
//! # let metadata = json!({ "issuer": issuer, "jwks_uri": format!("{issuer}/keys"), "keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?] });
//! # tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async move || axum::Json(metadata))).into_future());
//! # let claims = json!({ "iss": issuer, "aud": "https://agents.acme.com/mcp", "exp": jsonwebtoken::get_current_timestamp() + 60, "client_id": "helper", "scope": "refunds:propose" });
//! # let bearer = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key)?;
//! let verifier = esp_oauth::Verifier::discover(&issuer, "https://agents.acme.com/mcp").await?;
//! let token = verifier.verify(&bearer).await?;
//! assert!(token.client() == "helper" && token.has_scope("refunds:propose"));
//! assert!(verifier.verify("not.a.token").await.is_err());
//! # Ok(()) }
//! ```

mod issuer;
mod keys;
#[cfg(feature = "sign-in")]
mod sign_in;
mod token;
mod verifier;

#[cfg(feature = "sign-in")]
#[doc(hidden)]
pub use sign_in::Attempt;
#[cfg(feature = "sign-in")]
pub use sign_in::Provider;
pub use token::Token;
pub use verifier::Verifier;
