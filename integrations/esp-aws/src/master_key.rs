//! Wrapping the keys of personal data with a key in AWS KMS.

use async_trait::async_trait;
use aws_types::SdkConfig;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use esp_core::{Error, ErrorKind, MasterKey};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::api::Api;
use crate::kms::{DEADLINE, KMS, cannot_use};

/// A symmetric key that never leaves AWS KMS. It needs `kms:DescribeKey` and `kms:Decrypt`, and in a service that
/// encrypts also `kms:Encrypt`.
///
/// Each person's key takes one call whenever it is not in the cache.
///
/// ```
/// # async fn start(aws: &aws_types::SdkConfig) -> Result<(), esp_core::Error> {
/// use esp_core::MasterKey;
///
/// let master = esp_aws::KmsMasterKey::connect(aws, "alias/personal-data").await?;
/// assert!(master.id().starts_with("kms:"));
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct KmsMasterKey {
    api: Api,
    arn: String,
    /// Without the region, so that a multi-region key's replicas are one master key.
    id: String,
}

impl KmsMasterKey {
    /// Looks up `key`: an id, an ARN or an alias. It keeps to the key that an alias names now.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if the key is missing, forbidden or not symmetric.
    /// [`Unavailable`](ErrorKind::Unavailable) if KMS does not answer.
    pub async fn connect(aws: &SdkConfig, key: &str) -> Result<Self, Error> {
        let (api, key) = (Api::new(aws, KMS)?, key.trim());
        let described: Value = api
            .call("DescribeKey", json!({ "KeyId": key }), DEADLINE)
            .await
            .map_err(|cause| cannot_use(key, cause))?;
        let text = |name: &str| described["KeyMetadata"][name].as_str();
        match (text("Arn"), text("KeyId"), text("KeySpec")) {
            (Some(arn), Some(id), Some("SYMMETRIC_DEFAULT")) => Ok(Self {
                arn: arn.into(),
                id: format!("kms:{id}"),
                api,
            }),
            _ => Err(cannot_use(
                key,
                Error::new(ErrorKind::Config, "its spec must be SYMMETRIC_DEFAULT"),
            )),
        }
    }

    async fn call(
        &self,
        operation: &str,
        (given, bytes): (&str, &[u8]),
        context: &str,
        wanted: &str,
    ) -> Result<Vec<u8>, Error> {
        let request = json!({ "KeyId": self.arn, given: STANDARD.encode(bytes), "EncryptionContext": { "esp-key": context } });
        let answer: Value = self.api.call(operation, request, DEADLINE).await?;
        answer[wanted]
            .as_str()
            .and_then(|it| STANDARD.decode(it).ok())
            .ok_or_else(malformed)
    }
}

fn malformed() -> Error {
    Error::new(ErrorKind::Unavailable, "KMS's answer has no key")
}

#[async_trait]
impl MasterKey for KmsMasterKey {
    fn id(&self) -> &str {
        &self.id
    }

    async fn wrap(&self, key: &[u8; 32], context: &str) -> Result<Vec<u8>, Error> {
        self.call("Encrypt", ("Plaintext", key), context, "CiphertextBlob")
            .await
    }

    async fn unwrap(&self, wrapped: &[u8], context: &str) -> Result<Zeroizing<[u8; 32]>, Error> {
        let key = self
            .call("Decrypt", ("CiphertextBlob", wrapped), context, "Plaintext")
            .await?;
        let key = Zeroizing::new(key);
        key.as_slice()
            .try_into()
            .map(Zeroizing::new)
            .map_err(|_| malformed())
    }
}
