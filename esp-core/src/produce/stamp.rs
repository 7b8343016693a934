//! A new event's time and id.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Utc};
use uuid::Uuid;

/// The time to the microsecond and a UUIDv7, from one reading of the clock.
#[inline]
pub(super) fn stamp() -> (DateTime<Utc>, Uuid) {
    static IDS: Ids = Ids(AtomicU64::new(0));
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let time = DateTime::from_timestamp(now.as_secs().cast_signed(), now.subsec_micros() * 1000);
    (time.unwrap_or(DateTime::<Utc>::MAX_UTC), IDS.next(now))
}

/// Makes UUIDv7s that only rise, even if the clock steps back. `Uuid::now_v7` does too, but takes
/// a lock that all threads share.
///
/// It holds the last id's milliseconds and its counter within them, which carries into them.
struct Ids(AtomicU64);

impl Ids {
    const COUNTER_BITS: u32 = 12;
    const VERSION: u64 = 7;

    #[inline]
    fn next(&self, now: Duration) -> Uuid {
        let clock = (now.as_millis() as u64) << Self::COUNTER_BITS;
        let after = |last: u64| clock.max(last.saturating_add(1));
        let (Ok(last) | Err(last)) = self.0.fetch_update(Relaxed, Relaxed, |it| Some(after(it)));
        let tick = after(last);
        let (millis, counter) = (tick >> Self::COUNTER_BITS, tick % (1 << Self::COUNTER_BITS));
        // Versions 4 and 7 have the same second half: the variant, and 62 random bits.
        let (_, random) = Uuid::new_v4().as_u64_pair();
        Uuid::from_u64_pair(
            millis << 16 | Self::VERSION << Self::COUNTER_BITS | counter,
            random,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_carry_their_time_and_rise_when_the_clock_stands_still_or_steps_back() {
        let (ids, now) = (
            Ids(AtomicU64::new(0)),
            Duration::new(1_800_000_000, 7_000_000),
        );
        let times = std::iter::repeat_n(now, 5000).chain([now / 2]);
        let made: Vec<_> = times.map(|time| ids.next(time)).collect();

        assert_eq!(
            made[0].get_timestamp().unwrap().to_unix(),
            (1_800_000_000, 7_000_000)
        );
        assert!(made.is_sorted_by(|earlier, later| earlier < later));
        for id in made {
            assert_eq!(
                (id.get_version_num(), id.get_variant()),
                (7, uuid::Variant::RFC4122)
            );
        }
    }
}
