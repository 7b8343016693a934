//! A signing key held in this process.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ed25519_dalek::pkcs8::KeypairBytes;
use p256::ecdsa::signature::Signer as _;
use p256::elliptic_curve::Generate;
use p256::pkcs8::{EncodePrivateKey, PrivateKeyInfoRef, SecretDocument};
use zeroize::{Zeroize, Zeroizing};

use super::pem::{self, Block, Pem};
use super::public_key::{Algorithm, Point, damaged, unsupported};
use super::{PublicKey, Signer};
use crate::{Error, ErrorKind};

/// An Ed25519 or ECDSA P-256 private key.
///
/// Clones share the secret, which is wiped when the last of them is dropped. It never appears in
/// `Debug` output or in an error.
#[derive(Clone)]
pub struct PrivateKey(Arc<Parts>);

struct Parts {
    secret: Secret,
    pkcs8: SecretDocument,
    public: PublicKey,
}

enum Secret {
    Ed25519(ed25519_dalek::SigningKey),
    P256(p256::ecdsa::SigningKey),
}

impl PrivateKey {
    /// Reads a `PRIVATE KEY` block (PKCS#8) or an `EC PRIVATE KEY` block (SEC1). Other blocks and
    /// text around it are ignored. Wiping `pem` is up to the caller.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config), unless `pem` holds exactly one supported, unencrypted
    /// private key.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let pem = Pem::new(pem.as_ref());
        let blocks = pem.blocks()?;
        let Some(block) = pem::only(&blocks, Block::is_private)? else {
            return Err(Error::config(if blocks.iter().any(Block::is_public) {
                "this is a public key, and signing needs the private one"
            } else if blocks.iter().any(Block::is_certificate) {
                "this is a certificate, and signing needs its private key"
            } else {
                "this has no `PRIVATE KEY` block"
            }));
        };
        Self::new(match block.label {
            _ if block.is_encrypted() => Err(Error::config(
                "this key is encrypted: decrypt it with `openssl pkey`",
            )),
            pem::PKCS8 => Secret::from_pkcs8(&block.der()?),
            pem::SEC1 => Secret::from_sec1(&block.der()?),
            "RSA PRIVATE KEY" => Err(unsupported("an RSA key")),
            "OPENSSH PRIVATE KEY" => Err(unsupported("in OpenSSH's own format, not PKCS#8")),
            _ => Err(unsupported("a key of another algorithm")),
        }?)
    }

    /// A new Ed25519 key.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable), if the operating system gives no random bytes.
    pub fn generate_ed25519() -> Result<Self, Error> {
        let seed = Zeroizing::new(<[u8; 32]>::try_generate().map_err(no_randomness)?);
        Self::new(Secret::Ed25519(ed25519_dalek::SigningKey::from_bytes(
            &seed,
        )))
    }

    /// A new ECDSA P-256 key.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable), if the operating system gives no random bytes.
    pub fn generate_p256() -> Result<Self, Error> {
        let key = p256::ecdsa::SigningKey::try_generate().map_err(no_randomness)?;
        Self::new(Secret::P256(key))
    }

    fn new(secret: Secret) -> Result<Self, Error> {
        let (point, pkcs8) = match &secret {
            Secret::Ed25519(key) => {
                // With the public key in it, this would be PKCS#8 version 2, which OpenSSL 3.0
                // does not read.
                let mut bare = KeypairBytes {
                    secret_key: key.to_bytes(),
                    public_key: None,
                };
                let pkcs8 = bare.to_pkcs8_der();
                bare.secret_key.zeroize();
                (Point::Ed25519(key.verifying_key()), pkcs8)
            }
            Secret::P256(key) => (Point::P256(*key.verifying_key()), key.to_pkcs8_der()),
        };
        Ok(Self(Arc::new(Parts {
            secret,
            pkcs8: pkcs8.map_err(damaged)?,
            public: PublicKey::new(point)?,
        })))
    }

    /// The secret, as an unencrypted `PRIVATE KEY` block that is wiped when dropped.
    pub fn to_pem(&self) -> Zeroizing<String> {
        Zeroizing::new(pem::write(pem::PKCS8, self.0.pkcs8.as_bytes()))
    }
}

impl Secret {
    fn from_pkcs8(der: &[u8]) -> Result<Self, Error> {
        let info = PrivateKeyInfoRef::try_from(der).map_err(damaged)?;
        Ok(match Algorithm::of(&info.algorithm)? {
            Algorithm::Ed25519 => Self::Ed25519(info.try_into().map_err(damaged)?),
            Algorithm::P256 => Self::P256(info.try_into().map_err(damaged)?),
        })
    }

    fn from_sec1(der: &[u8]) -> Result<Self, Error> {
        match p256::SecretKey::from_sec1_der(der) {
            Ok(key) => Ok(Self::P256(key.into())),
            Err(_) => Err(unsupported("a damaged key, or one on another curve")),
        }
    }
}

fn no_randomness(cause: impl fmt::Display) -> Error {
    let message = format!("the operating system gave no random bytes for a key: {cause}");
    Error::new(ErrorKind::Unavailable, message)
}

#[async_trait]
impl Signer for PrivateKey {
    fn public_key(&self) -> &PublicKey {
        &self.0.public
    }

    async fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature = match &self.0.secret {
            Secret::Ed25519(key) => key.try_sign(message).map(|made| made.to_vec()),
            Secret::P256(key) => key
                .try_sign(message)
                .map(|made: p256::ecdsa::Signature| made.to_vec()),
        };
        signature.map_err(|_| Error::new(ErrorKind::Invalid, "the key cannot sign this message"))
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey")
            .field("public_key", &self.0.public)
            .finish_non_exhaustive()
    }
}
