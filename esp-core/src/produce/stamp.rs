//! A new event's time and id.

use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Utc};
use uuid::{ContextV7, Timestamp, Uuid};

/// Keeps this process's ids in order within a millisecond, and when the clock steps back.
static IDS: Mutex<ContextV7> = Mutex::new(ContextV7::new());

/// The time to the microsecond and a UUIDv7, from one reading of the clock.
#[inline]
pub(super) fn stamp() -> (DateTime<Utc>, Uuid) {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let (seconds, nanos) = (now.as_secs(), now.subsec_micros() * 1000);
    let id = Uuid::new_v7(Timestamp::from_unix(&IDS, seconds, nanos));
    let time = DateTime::from_timestamp(seconds.cast_signed(), nanos);
    (time.unwrap_or(DateTime::<Utc>::MAX_UTC), id)
}
