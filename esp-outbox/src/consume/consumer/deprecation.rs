//! Warning a consumer that a product which it reads is going away.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use esp_core::ProductContract;
use esp_core::transport::Record;

const INTERVAL: Duration = Duration::from_secs(3600);

/// When each topic or product was last warned of. A consumer has a fixed set of both.
#[derive(Default)]
pub(super) struct Warnings(Mutex<BTreeMap<String, Instant>>);

impl Warnings {
    /// For a consumer that was built with the deprecation in its contract.
    pub(super) fn heed_contract(&self, consumer: &str, product: &ProductContract) {
        if let Some(notice) = product.terms().deprecated {
            let advice = format!("{notice} (ask {})", product.owner().contact());
            let sunset = product.terms().sunset_time();
            self.warn(consumer, &product.source(), sunset, &advice);
        }
    }

    /// For one that was built before it.
    pub(super) fn heed_record(&self, consumer: &str, record: &Record) {
        let headers = record.headers();
        if headers.get("ce_deprecated") == Some(b"true") {
            let sunset = headers.get("ce_deprecationsunset");
            let sunset = sunset.and_then(|text| str::from_utf8(text).ok()?.parse().ok());
            let advice = "its owner's catalog says what to use";
            self.warn(consumer, record.topic(), sunset, advice);
        }
    }

    fn warn(&self, consumer: &str, stream: &str, sunset: Option<DateTime<Utc>>, advice: &str) {
        let mut warned = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.get(stream).is_some_and(|at| at.elapsed() < INTERVAL) {
            return;
        }
        warned.insert(stream.to_owned(), Instant::now());
        let end = sunset.map(|time| format!(", and takes no events from {}", time.date_naive()));
        let end = end.unwrap_or_default();
        tracing::warn!(consumer, "{stream} is deprecated{end}: {advice}");
    }
}
