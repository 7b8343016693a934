//! Showing a record.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use esp_core::__private::{Inspected, inspect};
use esp_core::Refusal;
use esp_core::registry::SchemaRegistry;
use esp_core::transport::Record;
use esp_outbox::personal::Keys;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::personal::flags::KeyStoreFlags;
use super::personal::opening::replace_ciphertexts;
use crate::connections::SchemaFlags;
use crate::output::{Output, Verdict};

#[derive(Args)]
pub(super) struct DecodingFlags {
    /// Show the fields that an Avro schema marks sensitive
    #[arg(long)]
    show_sensitive: bool,
    /// Open personal fields with this master key: a file, or kms:KEY
    #[arg(long, value_name = "FILE", requires = "show_sensitive")]
    master_key: Vec<String>,
    #[command(flatten)]
    key_store: KeyStoreFlags,
    #[command(flatten)]
    registry: SchemaFlags,
}

pub(super) struct Decoder {
    registry: Option<Arc<dyn SchemaRegistry>>,
    show_sensitive: bool,
    keys: Option<Keys>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Shown {
    Event(Inspected),
    Bad { error: String },
}

impl DecodingFlags {
    pub(super) async fn decoder(&self) -> Result<Decoder> {
        let keys = match self.master_key.is_empty() {
            true => None,
            false => Some(self.key_store.keys(&self.master_key).await?),
        };
        Ok(Decoder {
            keys,
            registry: self.registry.schemas().await?,
            show_sensitive: self.show_sensitive,
        })
    }
}

impl Decoder {
    /// Fails if the registry does: that says nothing about the record.
    pub(super) async fn show(&self, record: &Record) -> Result<Shown> {
        let unopened = match inspect(record, self.registry.as_deref(), self.show_sensitive).await {
            Ok(mut event) => {
                if let Some(data) = &mut event.data {
                    match replace_ciphertexts(data.get(), self.keys.as_ref()).await {
                        Ok(json) => *data = RawValue::from_string(json)?,
                        Err(error) if error.is_retryable() => return Err(error.into()),
                        Err(error) => {
                            let error = format!("a personal field cannot be opened: {error:#}");
                            return Ok(Shown::Bad { error });
                        }
                    }
                }
                return Ok(Shown::Event(event));
            }
            Err(unopened) => unopened,
        };
        let refusal = unopened.into_refusal().context(match self.registry {
            Some(_) => "cannot decode a record",
            None => "give --registry, or set ESP_REGISTRY_URL, to decode a record",
        })?;
        let error = refusal.map(|it| it.to_string()).unwrap_or_default();
        Ok(Shown::Bad { error })
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self {
            Self::Bad { error } => format!("BAD RECORD  {error}"),
            Self::Event(event) => {
                let get = |name| event.attributes.get(name).map_or("-", String::as_str);
                let data = event.data.as_ref().map(|json| json.get());
                let base64 = event.data_base64.as_ref().map(|it| format!("base64:{it}"));
                let data = data.or(base64.as_deref()).unwrap_or("-");
                let line = match ["specversion", "type", "id"].map(get) {
                    ["-", "-", "-"] => {
                        let headers: String = event
                            .headers
                            .iter()
                            .map(|(name, value)| format!("  {name}={value}"))
                            .collect();
                        format!("{}  {data}{headers}", event.key.as_deref().unwrap_or("-"))
                    }
                    _ => [get("time"), get("type"), get("subject"), get("id"), data].join("  "),
                };
                event
                    .note
                    .iter()
                    .fold(line, |line, note| format!("{line}  ({note})"))
            }
        };
        f.write_str(&line.replace(char::is_control, " "))
    }
}

/// The flags of a `show` command.
#[derive(Args)]
pub(super) struct Show {
    /// Its id in the list
    #[arg(value_parser = clap::value_parser!(i64).range(1..))]
    pub(super) id: i64,
    /// Give its exact bytes, in base64, sensitive fields and all
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    decoding: DecodingFlags,
}

impl Show {
    /// `refusal` is why it is a dead letter, if it is one.
    pub(super) async fn report(
        &self,
        record: &Record,
        refusal: Option<&Refusal>,
        output: Output,
    ) -> Result<Verdict> {
        if self.raw {
            let raw = raw(record);
            output.report(&raw, format_args!("{raw:#}"))?;
            return Ok(Verdict::Clean);
        }
        let mut shown = self.decoding.decoder().await?.show(record).await?;
        if let Shown::Event(event) = &mut shown {
            event.attributes.remove("esprefusal");
        }
        let why = refusal
            .map(|it| format!("\nRefused as {it}"))
            .unwrap_or_default();
        let letter = Letter {
            shown: &shown,
            esprefusal: refusal.map(ToString::to_string),
        };
        output.report(&letter, format_args!("{shown}{why}"))?;
        Ok(Verdict::Clean)
    }
}

#[derive(Serialize)]
struct Letter<'a> {
    #[serde(flatten)]
    shown: &'a Shown,
    #[serde(skip_serializing_if = "Option::is_none")]
    esprefusal: Option<String>,
}

fn raw(record: &Record) -> Value {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| STANDARD.encode(bytes));
    let headers = record.headers().iter();
    let headers: Vec<_> = headers
        .map(|(name, value)| [text(Some(name)), text(value)])
        .collect();
    let (key, value) = (text(record.key()), text(record.value()));
    json!({ "topic": record.topic(), "key": key, "headers": headers, "value": value })
}
