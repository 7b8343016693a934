//! Verifies OAuth access tokens that are JWTs, against the keys that their issuer publishes.
//!
//! An issuer with an `https` URL needs the feature `tls`.

mod issuer;
mod keys;
mod token;
mod verifier;

pub use token::Token;
pub use verifier::Verifier;
