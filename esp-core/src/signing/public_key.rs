//! The public half of a key, and the check of a signature.

use std::fmt;
use std::sync::Arc;

use p256::ecdsa::signature::Verifier;
use p256::pkcs8::{
    AlgorithmIdentifierRef, AssociatedOid, EncodePublicKey, ObjectIdentifier,
    SubjectPublicKeyInfoRef,
};
use sha2::{Digest, Sha256};

use super::pem::{self, Block, Pem};
use crate::Error;

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Ed25519,
    P256,
}

impl Algorithm {
    pub(super) fn of(identifier: &AlgorithmIdentifierRef<'_>) -> Result<Self, Error> {
        let ecdsa = (
            p256::elliptic_curve::ALGORITHM_OID,
            Some(p256::NistP256::OID),
        );
        match (identifier.oid, identifier.parameters_oid().ok()) {
            (ed25519_dalek::pkcs8::ALGORITHM_OID, _) => Ok(Self::Ed25519),
            named if named == ecdsa => Ok(Self::P256),
            (RSA, _) => Err(unsupported("an RSA key")),
            _ => Err(unsupported("a key of another algorithm or curve")),
        }
    }
}

pub(super) fn unsupported(what: &str) -> Error {
    Error::config(format!(
        "this is {what}, and only Ed25519 and ECDSA P-256 keys are supported: \
         make one with `openssl genpkey -algorithm ed25519`"
    ))
}

/// Leaves out the parser's own error, which may describe the bytes of a secret.
pub(super) fn damaged<E>(_: E) -> Error {
    Error::config("the key is damaged: its PEM block holds no valid key")
}

#[derive(PartialEq, Eq)]
pub(super) enum Point {
    Ed25519(ed25519_dalek::VerifyingKey),
    P256(p256::ecdsa::VerifyingKey),
}

/// An Ed25519 or ECDSA P-256 public key. It is cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey(Arc<Parts>);

#[derive(PartialEq, Eq)]
struct Parts {
    id: String,
    der: Vec<u8>,
    point: Point,
}

impl PublicKey {
    /// Reads a `PUBLIC KEY` block (SubjectPublicKeyInfo), as `openssl pkey -pubout` writes it.
    /// Text around the block is ignored.
    ///
    /// # Errors
    ///
    /// [`Config`](crate::ErrorKind::Config), unless `pem` holds exactly one supported public key
    /// and no private one.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let pem = Pem::new(pem.as_ref());
        let blocks = pem.blocks()?;
        if blocks.iter().any(Block::is_private) {
            return Err(Error::config(
                "this is a private key, where a public one belongs: \
                 extract that with `openssl pkey -pubout`",
            ));
        }
        match pem::only(&blocks, Block::is_public)? {
            Some(block) if block.label == pem::PUBLIC => Self::from_der(&block.der()?),
            Some(block) if block.label.starts_with("RSA") => Err(unsupported("an RSA key")),
            None if blocks.iter().any(Block::is_certificate) => Err(Error::config(
                "this is a certificate: extract its key with `openssl x509 -pubkey -noout`",
            )),
            _ => Err(Error::config("this has no `PUBLIC KEY` block")),
        }
    }

    fn from_der(der: &[u8]) -> Result<Self, Error> {
        let info = SubjectPublicKeyInfoRef::try_from(der).map_err(damaged)?;
        Self::new(match Algorithm::of(&info.algorithm)? {
            Algorithm::Ed25519 => Point::Ed25519(info.try_into().map_err(damaged)?),
            Algorithm::P256 => Point::P256(info.try_into().map_err(damaged)?),
        })
    }

    pub(super) fn new(point: Point) -> Result<Self, Error> {
        // Encoded afresh, so that a compressed point cannot give a revoked key a second id.
        let der = match &point {
            Point::Ed25519(key) if key.is_weak() => {
                return Err(Error::config(
                    "this is a weak key, for which anyone can sign",
                ));
            }
            Point::Ed25519(key) => key.to_public_key_der(),
            Point::P256(key) => key.to_public_key_der(),
        };
        let der = der.map_err(damaged)?.into_vec();
        let id = hex::encode(Sha256::digest(&der));
        Ok(Self(Arc::new(Parts { id, der, point })))
    }

    /// The key as a `PUBLIC KEY` block.
    pub fn to_pem(&self) -> String {
        pem::write(pem::PUBLIC, &self.0.der)
    }

    /// The `keyid` in its signatures: the SHA-256 of its SubjectPublicKeyInfo in DER, in
    /// lower-case hexadecimal. `openssl pkey -in KEY.pem -pubout -outform DER | openssl dgst -sha256` prints it.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The 64-byte form of `signature`, if it is this key's signature of `message`.
    pub(super) fn accept(&self, message: &[u8], signature: &[u8]) -> Option<[u8; 64]> {
        match &self.0.point {
            Point::Ed25519(key) => {
                let signature = ed25519_dalek::Signature::from_slice(signature).ok()?;
                key.verify_strict(message, &signature).ok()?;
                Some(signature.to_bytes())
            }
            Point::P256(key) => {
                use p256::ecdsa::Signature;
                // DER can be 64 bytes long too, so the length does not tell the forms apart.
                [
                    Signature::from_slice(signature),
                    Signature::from_der(signature),
                ]
                .into_iter()
                .flatten()
                .find(|signature| key.verify(message, signature).is_ok())
                .map(|signature| signature.to_bytes().into())
            }
        }
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let algorithm = match self.0.point {
            Point::Ed25519(_) => "Ed25519",
            Point::P256(_) => "P-256",
        };
        write!(f, "PublicKey({algorithm} {})", self.id())
    }
}
