//! A master key that this process holds.

use std::fmt;
use std::path::Path;

use async_trait::async_trait;
use esp_core::__private::setup::read_text;
use esp_core::{Error, ErrorKind, MasterKey};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::cipher::Secret;

/// A master key of 256 bits, written as the 64 hexadecimal digits that `openssl rand -hex 32` prints.
///
/// ```
/// use esp_core::MasterKey;
///
/// let key = esp_outbox::personal::LocalMasterKey::from_hex(&"2a".repeat(32))?;
/// assert!(key.id().starts_with("local:"));
/// # Ok::<(), esp_core::Error>(())
/// ```
pub struct LocalMasterKey {
    id: String,
    secret: Secret,
}

impl LocalMasterKey {
    /// Reads a file. It blocks, so call it at start-up.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or holds no key.
    pub fn from_file(file: impl AsRef<Path>) -> Result<Self, Error> {
        // The error about a missing file would quote it.
        if file
            .as_ref()
            .to_str()
            .is_some_and(|it| Self::from_hex(it).is_ok())
        {
            let message = "a master key was given in place of its file's name";
            return Err(Error::new(ErrorKind::Config, message));
        }
        let text = Zeroizing::new(read_text(file.as_ref())?);
        Self::from_hex(&text).map_err(|error| error.during(file.as_ref().display()))
    }

    /// Reads such a file's text.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if it is no key.
    pub fn from_hex(text: &str) -> Result<Self, Error> {
        let mut key = Zeroizing::new([0; 32]);
        // That error quotes a character of the text.
        hex::decode_to_slice(text.trim(), &mut *key).map_err(|_| {
            let message = "a master key is 64 hexadecimal digits and nothing else, as `openssl rand -hex 32` prints";
            Error::new(ErrorKind::Config, message)
        })?;
        Ok(Self::new(Secret(key)))
    }

    /// A random key that ends with the process, for tests and examples.
    ///
    /// # Errors
    ///
    /// If the system gives no random numbers.
    pub fn generate() -> Result<Self, Error> {
        Secret::generate().map(Self::new)
    }

    fn new(secret: Secret) -> Self {
        let digest = Sha256::new_with_prefix("esp master key")
            .chain_update(secret.0.as_slice())
            .finalize();
        Self {
            id: format!("local:{}", hex::encode(&digest[..8])),
            secret,
        }
    }
}

#[async_trait]
impl MasterKey for LocalMasterKey {
    fn id(&self) -> &str {
        &self.id
    }

    async fn wrap(&self, key: &[u8; 32], context: &str) -> Result<Vec<u8>, Error> {
        self.secret.seal(key, context.as_bytes())
    }

    async fn unwrap(&self, wrapped: &[u8], context: &str) -> Result<Zeroizing<[u8; 32]>, Error> {
        let key = self.secret.open(wrapped, context.as_bytes());
        key.and_then(|it| it.as_slice().try_into().ok())
            .map(Zeroizing::new)
            .ok_or_else(|| Error::new(ErrorKind::Invalid, "the stored key is damaged"))
    }
}

impl fmt::Debug for LocalMasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalMasterKey").field(&self.id).finish()
    }
}
