//! The events that a consumer is paused on, so that an operator can be shown the oldest.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chrono::{DateTime, Utc};
use esp_core::__private::one_line;
use esp_core::transport::{Position, Record};

/// By a rising number: since when each has waited, and which it is and why.
type Entries = BTreeMap<u64, (DateTime<Utc>, String)>;

#[derive(Clone, Default)]
pub(super) struct Pauses(Arc<Mutex<Entries>>);

/// Counts an event as paused, until it is dropped.
pub(super) struct Pause(Pauses, u64);

impl Pauses {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(
        &self,
        (record, position): (&Record, Position),
        why: impl fmt::Display,
    ) -> Pause {
        let (topic, partition, offset) = (record.topic(), position.partition(), position.offset());
        let id = String::from_utf8_lossy(record.headers().get("ce_id").unwrap_or(b"with no id"));
        let what = one_line(format_args!(
            "{topic}/{partition}/{offset}, event {id}: {why}"
        ));
        let mut entries = self.entries();
        let number = entries.last_key_value().map_or(0, |(last, _)| last + 1);
        entries.insert(number, (Utc::now(), what));
        Pause(self.clone(), number)
    }

    pub(super) fn longest(&self) -> Option<(DateTime<Utc>, String)> {
        self.entries().values().next().cloned()
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.entries().remove(&self.1);
    }
}
