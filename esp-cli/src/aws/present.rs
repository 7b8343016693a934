//! MSK, Glue and KMS, with the region and the credentials that AWS's own tools would use.

use std::sync::Arc;

use anyhow::Result;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use esp_aws::{Glue, KmsMasterKey};
use esp_core::registry::{Schema, SchemaRegistry};
use esp_kafka::{Kafka, Registry};
use esp_outbox::personal::Keys;

pub(crate) async fn msk_iam(kafka: Kafka) -> Result<Kafka> {
    Ok(esp_aws::msk_iam(kafka, &config().await)?)
}

pub(crate) async fn glue(beside: Option<Registry>) -> Result<Arc<dyn SchemaRegistry>> {
    let glue = Glue::new(&config().await)?;
    Ok(Arc::new(beside.into_iter().fold(glue, Glue::beside)))
}

/// `name` is `SCHEMA` or `REGISTRY/SCHEMA`.
pub(crate) async fn latest_in_glue(name: &str) -> Result<Schema> {
    let (registry, schema) = name.split_once('/').unwrap_or(("default-registry", name));
    Ok(Glue::new(&config().await)?.latest(registry, schema).await?)
}

pub(crate) async fn with_kms_key(keys: Keys, key: &str) -> Result<Keys> {
    Ok(keys.also_unwrap_with(KmsMasterKey::connect(&config().await, key).await?))
}

async fn config() -> SdkConfig {
    let http =
        aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring));
    let loader = aws_config::defaults(BehaviorVersion::latest());
    loader.http_client(http.build_https()).load().await
}
