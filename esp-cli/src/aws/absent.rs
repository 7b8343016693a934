//! What the flags for AWS do in a build without it.

use std::sync::Arc;

use anyhow::{Result, bail};
use esp_core::registry::{Schema, SchemaRegistry};
use esp_kafka::{Kafka, Registry};
use esp_outbox::personal::Keys;

const REMEDY: &str = "needs an `esp` that was built with `--features aws`";

pub(crate) async fn msk_iam(_: Kafka) -> Result<Kafka> {
    bail!("--msk-iam {REMEDY}")
}

pub(crate) async fn glue(_: Option<Registry>) -> Result<Arc<dyn SchemaRegistry>> {
    bail!("--glue {REMEDY}")
}

pub(crate) async fn latest_in_glue(_: &str) -> Result<Schema> {
    bail!("--glue {REMEDY}")
}

pub(crate) async fn with_kms_key(_: Keys, _: &str) -> Result<Keys> {
    bail!("a master key in KMS {REMEDY}")
}
