//! Reaching a key store, and its master keys.

use anyhow::{Context, Result};
use clap::Args;
use esp_outbox::personal::{KeyDatabase, Keys, LocalMasterKey};

use crate::aws;
use crate::operate::database::{Kind, postgres, sqlite};

pub(super) const KEY_STORE: &str = "the key store";

#[derive(Args)]
pub(crate) struct KeyStoreFlags {
    /// The key store of personal data: postgres://… or sqlite:FILE
    #[arg(long, env = "ESP_KEY_STORE", hide_env_values = true, global = true)]
    #[arg(value_name = "URL", help_heading = "Connections")]
    key_store: Option<String>,
}

impl KeyStoreFlags {
    pub(super) fn is_given(&self) -> bool {
        !matches!(Kind::of(self.key_store.as_deref(), KEY_STORE), Ok(None))
    }

    pub(super) fn url(&self) -> Result<(Kind, &str)> {
        Kind::of(self.key_store.as_deref(), KEY_STORE)?
            .context("no key store: give --key-store, or set ESP_KEY_STORE")
    }

    /// Its keys, under these master keys. The first is the one that wraps.
    pub(crate) async fn keys(&self, masters: &[String]) -> Result<Keys> {
        let keys = match self.url()? {
            (Kind::Postgres, url) => {
                Keys::without_master_key(KeyDatabase::open(postgres(url, KEY_STORE).await?).await?)
            }
            (Kind::Sqlite, url) => Keys::without_master_key(
                KeyDatabase::open(sqlite(url, KEY_STORE, false).await?).await?,
            ),
        };
        with_masters(keys, masters).await
    }
}

/// Each is a file, or `kms:` and a key's id, ARN or alias.
pub(super) async fn with_masters(mut keys: Keys, masters: &[String]) -> Result<Keys> {
    for master in masters {
        keys = match master.strip_prefix("kms:") {
            Some(key) => aws::with_kms_key(keys, key).await?,
            None => keys.also_unwrap_with(LocalMasterKey::from_file(master)?),
        };
    }
    Ok(keys)
}
