//! esp on AWS. Each part is a feature, and takes the `SdkConfig` that `aws-config` loads.
//!
//! | Feature | Adds |
//! |---|---|
//! | `msk` | `msk_iam`, which signs in to Amazon MSK with IAM |
//! | `glue` | `Glue`, which reads other teams' schemas from AWS Glue Schema Registry |
//! | `kms` | `KmsSigner`, which signs events with a key that stays in AWS KMS, and `KmsMasterKey`, which wraps the keys of personal data with one |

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
