//! esp on AWS. Each part is a feature, and takes the `SdkConfig` that `aws-config` loads.
//!
//! | Feature | Adds |
//! |---|---|
//! | `msk` | `msk_iam`, which signs in to Amazon MSK with IAM |
//! | `glue` | `Glue`, which reads other teams' schemas from AWS Glue Schema Registry |
//! | `kms` | `KmsSigner`, which signs events with a key that stays in AWS KMS, and `KmsMasterKey`, which wraps the keys of personal data with one |
//!
//! ```
//! # #[cfg(feature = "msk")] fn main() -> Result<(), esp_core::Error> {
//! # use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
//! # use aws_types::{SdkConfig, region::Region};
//! # let keys = SharedCredentialsProvider::new(Credentials::new("dummy", "dummy", None, None, "example"));
//! # let aws = SdkConfig::builder().region(Region::new("eu-west-1")).endpoint_url("http://127.0.0.1:1").credentials_provider(keys).build();
//! # let kafka = || esp_kafka::Kafka::new("127.0.0.1:1");
//! // `aws` is what `aws_config::load_from_env().await` gives. A mistake in it is found at start-up.
//! assert!(esp_aws::msk_iam(kafka(), &aws).is_ok());
//! let no_region = aws.to_builder().region(None).build();
//! assert_eq!(esp_aws::msk_iam(kafka(), &no_region).unwrap_err().kind(), esp_core::ErrorKind::Config);
//! # Ok(()) }
//! # #[cfg(not(feature = "msk"))] fn main() {}
//! ```

#[cfg(any(feature = "glue", feature = "kms"))]
mod api;
#[cfg(feature = "glue")]
mod glue;
#[cfg(any(feature = "glue", feature = "kms", feature = "msk"))]
mod identity;
#[cfg(feature = "kms")]
mod kms;
#[cfg(feature = "kms")]
mod master_key;
#[cfg(feature = "msk")]
mod msk;

#[cfg(feature = "glue")]
pub use glue::Glue;
#[cfg(feature = "kms")]
pub use kms::KmsSigner;
#[cfg(feature = "kms")]
pub use master_key::KmsMasterKey;
#[cfg(feature = "msk")]
pub use msk::msk_iam;
