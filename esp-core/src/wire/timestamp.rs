//! Times as RFC 3339 text.

use chrono::{DateTime, Datelike, NaiveDate, Timelike, Utc};

/// A time in UTC, to the microsecond.
pub(super) type Timestamp = [u8; 27];

const LAYOUT: Timestamp = *b"0000-00-00T00:00:00.000000Z";
/// Where each pair of digits stands.
const PAIRS: [usize; 10] = [0, 2, 5, 8, 11, 14, 17, 20, 22, 24];

/// Gives `None` outside the years 0 to 9999. chrono's own formatting allocates, and takes longer
/// than encoding a small event does.
#[inline]
pub(super) fn write(time: DateTime<Utc>) -> Option<Timestamp> {
    let time = time.naive_utc();
    let year = u32::try_from(time.year())
        .ok()
        .filter(|year| *year <= 9999)?;
    // chrono shows a leap second as surplus nanoseconds.
    let second = time.second() + time.nanosecond() / 1_000_000_000;
    let micros = time.nanosecond() / 1000 % 1_000_000;
    let pairs = [
        year / 100,
        year % 100,
        time.month(),
        time.day(),
        time.hour(),
        time.minute(),
        second,
        micros / 10_000,
        micros / 100 % 100,
        micros % 100,
    ];
    let mut text = LAYOUT;
    for (at, pair) in PAIRS.into_iter().zip(pairs) {
        text[at..at + 2].copy_from_slice(&DIGITS[pair as usize % DIGITS.len()]);
    }
    Some(text)
}

const DIGITS: [[u8; 2]; 100] = {
    let (mut digits, mut pair) = ([[0; 2]; 100], 0);
    while pair < 100 {
        digits[pair as usize] = [b'0' + pair / 10, b'0' + pair % 10];
        pair += 1;
    }
    digits
};

/// Reads any spelling, and our own fastest.
#[inline]
pub fn read(text: &str) -> Option<DateTime<Utc>> {
    read_own(text).or_else(|| Some(DateTime::parse_from_rfc3339(text).ok()?.to_utc()))
}

#[inline]
fn read_own(text: &str) -> Option<DateTime<Utc>> {
    let text = Timestamp::try_from(text.as_bytes()).ok()?;
    let fits =
        |(byte, model): (&u8, u8)| byte.wrapping_sub(model) <= if model == b'0' { 9 } else { 0 };
    if !text.iter().zip(LAYOUT).fold(true, |all, it| all & fits(it)) {
        return None;
    }
    let digit = |at: usize| u32::from(text[at] - b'0');
    let [
        century,
        year,
        month,
        day,
        hour,
        minute,
        second,
        high,
        middle,
        low,
    ] = PAIRS.map(|at| digit(at) * 10 + digit(at + 1));
    let date = NaiveDate::from_ymd_opt((century * 100 + year).cast_signed(), month, day)?;
    let micros = high * 10_000 + middle * 100 + low;
    Some(
        date.and_hms_micro_opt(hour, minute, second, micros)?
            .and_utc(),
    )
}

#[cfg(test)]
mod tests {
    use chrono::{SecondsFormat, TimeDelta};

    use super::*;

    #[test]
    fn a_time_is_written_as_chrono_would() {
        let [first, leap, last] = [
            "0000-01-01T00:00:00Z",
            "2016-12-31T23:59:60.5Z",
            "9999-12-31T23:59:59.999999999Z",
        ]
        .map(|text| read(text).unwrap());
        let step = TimeDelta::new(157_000_003, 123_456_789).unwrap();
        for time in (0..2000)
            .map(|steps| first + step * steps)
            .chain([leap, last])
        {
            let expected = time.to_rfc3339_opts(SecondsFormat::Micros, true);
            assert_eq!(write(time).unwrap(), expected.as_bytes());
        }
        let tick = TimeDelta::nanoseconds(1);
        assert_eq!([first - tick, last + tick].map(write), [None, None]);
    }

    #[test]
    fn a_time_is_read_as_chrono_would() {
        for model in ["2024-02-29T23:59:50.123456Z", "1900-10-30T10:00:09.000000Z"] {
            for (at, byte) in (0..model.len()).flat_map(|at| (0..128).map(move |byte| (at, byte))) {
                let mut text = model.as_bytes().to_vec();
                text[at] = byte;
                let text = str::from_utf8(&text).unwrap();
                let expected = DateTime::parse_from_rfc3339(text).map(|time| time.to_utc());
                assert_eq!(read(text), expected.ok(), "{text:?}");
            }
        }
    }
}
