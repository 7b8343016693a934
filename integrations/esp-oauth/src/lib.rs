//! Verifies OAuth access tokens that are JWTs, against the keys that their issuer publishes.
//!
//! The feature `sign-in` adds OpenID Connect's code flow. An issuer with an `https` URL needs the feature `tls`.

mod issuer;
mod keys;
#[cfg(feature = "sign-in")]
mod sign_in;
mod token;
mod verifier;

#[cfg(feature = "sign-in")]
pub use sign_in::{Attempt, Provider};
pub use token::Token;
pub use verifier::Verifier;
