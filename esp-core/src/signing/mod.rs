//! Signed events: keys, who may use them, and the CloudEvents verifiability extension.
//!
//! A producer signs with a [`Signer`], such as a [`PrivateKey`]. A consumer verifies against a
//! [`Keyring`], whose [`Key`]s say whom each [`PublicKey`] speaks for. `docs/guides/signing.md` is the
//! manual.
//!
//! ```
//! use esp_core::ActorKind;
//! use esp_core::signing::{Key, Keyring, PrivateKey, Signer};
//!
//! let signer = PrivateKey::generate_ed25519()?;
//! let key = Key::new(signer.public_key().clone(), "refund-agent", "support", [ActorKind::AiAgent]);
//! assert!(!key.may_act_as(ActorKind::Human));
//! let keyring = Keyring::new(vec![key]);
//! # Ok::<(), esp_core::Error>(())
//! ```

mod dsse;
mod key;
pub(crate) mod keyring;
mod pem;
mod private_key;
mod public_key;
mod signer;
mod statement;
#[cfg(test)]
mod tests;
mod verification;

pub use key::{Key, KeyStatus};
pub use keyring::{KeySource, Keyring};
pub use private_key::PrivateKey;
pub use public_key::PublicKey;
pub use signer::Signer;
pub(crate) use {
    signer::{AnySigner, check_signer, sign},
    verification::{Unverified, verify},
};
