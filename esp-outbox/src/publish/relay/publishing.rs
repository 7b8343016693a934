//! How long events take to leave.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use esp_core::__private::with_max_lags;
use esp_core::transport::Record;
use metrics::{Counter, Histogram, counter, histogram};

use crate::telemetry::names::{PUBLISH_LAG, SLO_BREACHES};

/// One relay's handles, by topic. To make one costs more than all the rest of a measurement.
#[derive(Default)]
pub(super) struct Publishing(BTreeMap<String, (Histogram, Counter)>);

/// When the event was recorded. Read it before sending, while the headers are in the CPU's cache.
pub(super) fn recorded_time(record: &Record) -> Option<DateTime<Utc>> {
    let text = str::from_utf8(record.headers().get("ce_recordedtime")?).ok()?;
    esp_core::__private::read_timestamp(text)
}

impl Publishing {
    /// Notes a burst of acknowledgements, each by its record and that one's [`recorded_time`].
    pub(super) fn acknowledged(&mut self, burst: &[(Record, DateTime<Utc>)]) {
        let now = Utc::now();
        for same_topic in burst.chunk_by(|a, b| a.0.topic() == b.0.topic()) {
            let topic = same_topic.first().map_or("", |(record, _)| record.topic());
            let (lags, breaches) = match self.0.get(topic) {
                Some(handles) => handles,
                None => self.0.entry(topic.into()).or_insert((
                    histogram!(PUBLISH_LAG, "topic" => topic.to_owned()),
                    counter!(SLO_BREACHES, "topic" => topic.to_owned()),
                )),
            };
            let max_lag = with_max_lags(|all| all.get(topic).copied());
            for (_, recorded) in same_topic {
                let lag = (now - *recorded).to_std().unwrap_or_default();
                lags.record(lag);
                if max_lag.is_some_and(|max_lag| lag > max_lag) {
                    breaches.increment(1);
                }
            }
        }
    }
}
