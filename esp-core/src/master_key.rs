//! What wraps the keys of personal data.

use async_trait::async_trait;
use zeroize::Zeroizing;

use crate::Error;

/// Wraps each person's key before it is stored. `esp_outbox::personal::LocalMasterKey` is one from a file,
/// and `esp_aws::KmsMasterKey` one in AWS KMS.
///
/// Both calls may be repeated or cancelled at any time.
#[async_trait]
pub trait MasterKey: Send + Sync + 'static {
    /// A name that no other master key has, and that never changes. It is stored with each key that it wraps.
    fn id(&self) -> &str;

    /// Encrypts `key`, so that it unwraps only with the same `context`. That is no secret, and names no person.
    async fn wrap(&self, key: &[u8; 32], context: &str) -> Result<Vec<u8>, Error>;

    /// Undoes [`wrap`](Self::wrap). Fail with [`Invalid`](crate::ErrorKind::Invalid) only if `wrapped` can never
    /// be unwrapped. After any other error, consumers pause and try again.
    async fn unwrap(&self, wrapped: &[u8], context: &str) -> Result<Zeroizing<[u8; 32]>, Error>;
}
