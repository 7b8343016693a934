//! How long events take to leave.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use chrono::{DateTime, Utc};
use esp_core::__private::with_max_lags;
use esp_core::transport::Record;
use metrics::{Counter, Histogram, counter, histogram};

use crate::telemetry::names::{PUBLISH_LAG, SLO_BREACHES};

/// One relay's handles, by topic. To make one costs more than all the rest of a measurement.
#[derive(Default)]
pub(crate) struct Publishing(Mutex<BTreeMap<String, (Histogram, Counter)>>);

impl Publishing {
    pub(crate) fn acknowledged(&self, record: &Record) {
        let made = record.headers().get("ce_recordedtime");
        let made = made.and_then(|it| DateTime::parse_from_rfc3339(str::from_utf8(it).ok()?).ok());
        let Some(made) = made else { return };
        let lag = (Utc::now() - made.to_utc()).to_std().unwrap_or_default();

        let topic = record.topic();
        let mut topics = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (lags, breaches) = match topics.get(topic) {
            Some(handles) => handles,
            None => topics.entry(topic.into()).or_insert((
                histogram!(PUBLISH_LAG, "topic" => topic.to_owned()),
                counter!(SLO_BREACHES, "topic" => topic.to_owned()),
            )),
        };
        lags.record(lag);
        if with_max_lags(|all| all.get(topic).is_some_and(|max_lag| lag > *max_lag)) {
            breaches.increment(1);
        }
    }
}
