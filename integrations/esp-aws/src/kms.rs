//! Signing events with a key in AWS KMS.

use std::time::Duration;

use async_trait::async_trait;
use aws_types::SdkConfig;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use esp_core::signing::{PublicKey, Signer};
use esp_core::{Error, ErrorKind};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::api::{Api, Service};

pub(crate) const KMS: Service = Service {
    name: "kms",
    target: "TrentService",
};
pub(crate) const DEADLINE: Duration = Duration::from_secs(5);

/// Signs with a P-256 key that never leaves AWS KMS. It needs `kms:GetPublicKey` and `kms:Sign`.
///
/// Each event takes one call, while its transaction is open. KMS sees a digest, and never the event.
///
/// ```
/// # async fn start(aws: &aws_types::SdkConfig) -> Result<(), esp_core::Error> {
/// use esp_core::signing::Signer;
///
/// let signer = esp_aws::KmsSigner::connect(aws, "alias/orders").await?;
/// println!("For the key manifest:\n{}", signer.public_key().to_pem());
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct KmsSigner {
    api: Api,
    arn: String,
    public_key: PublicKey,
    deadline: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described {
    key_id: String,
    public_key: String,
    #[serde(default)]
    signing_algorithms: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Signed {
    signature: String,
}

/// At start-up, anything but an outage is a mistake in the set-up.
pub(crate) fn cannot_use(key: &str, cause: Error) -> Error {
    let kind = if cause.is_retryable() {
        ErrorKind::Unavailable
    } else {
        ErrorKind::Config
    };
    Error::new(kind, format!("cannot use the KMS key {key:?}")).caused_by(cause)
}

impl KmsSigner {
    /// Fetches the public half of `key`: an id, an ARN or an alias. The signer keeps to the key that
    /// an alias names now, even if the alias moves.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if the key is missing, forbidden, or not `ECC_NIST_P256` for signing.
    /// [`Unavailable`](ErrorKind::Unavailable) if KMS does not answer.
    pub async fn connect(aws: &SdkConfig, key: &str) -> Result<Self, Error> {
        let (api, key) = (Api::new(aws, KMS)?, key.trim());
        let described = api
            .call("GetPublicKey", json!({ "KeyId": key }), DEADLINE)
            .await;
        let described: Described = described.map_err(|cause| cannot_use(key, cause))?;
        if !described
            .signing_algorithms
            .iter()
            .any(|it| it == "ECDSA_SHA_256")
        {
            // KMS signs at most 4,096 bytes with Ed25519, and an event's attributes can have more.
            let why = "its spec must be ECC_NIST_P256, and its usage SIGN_VERIFY";
            return Err(cannot_use(key, Error::new(ErrorKind::Config, why)));
        }
        let pem = format!(
            "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n",
            described.public_key
        );
        let public_key = PublicKey::from_pem(pem).map_err(|cause| cannot_use(key, cause))?;
        Ok(Self {
            api,
            arn: described.key_id,
            public_key,
            deadline: DEADLINE,
        })
    }

    /// Sets how long one signature may take, with its retries. The default is five seconds.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }
}

#[async_trait]
impl Signer for KmsSigner {
    fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    /// Every failure is `Unavailable`. A key that is disabled or forbidden is no fault of the event, so a
    /// handler that emits one must pause, and not make a dead letter.
    async fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let request = json!({
            "KeyId": self.arn,
            "Message": STANDARD.encode(Sha256::digest(message)),
            "MessageType": "DIGEST",
            "SigningAlgorithm": "ECDSA_SHA_256",
        });
        let failed = || Error::new(ErrorKind::Unavailable, "KMS did not sign");
        let signed = self.api.call("Sign", request, self.deadline).await;
        let signed: Signed = signed.map_err(|cause| failed().caused_by(cause))?;
        STANDARD
            .decode(signed.signature)
            .map_err(|cause| failed().caused_by(cause))
    }
}
