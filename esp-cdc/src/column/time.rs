//! Dates and times, which come as counts of some unit or as ISO 8601 text.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::{Cell, FromColumn, Read};
use crate::Encoding;
use crate::encoding::Form;

const OUT_OF_RANGE: &str = "is not a time of this kind, or is infinite or out of range";

/// Counts from here on stand for infinity, and in nanoseconds would pass for the year 2262.
const INFINITE: u64 = 9_223_372_036_825_200_000;

impl Cell<'_> {
    /// Its text with no mark of UTC, or else what `count` makes of its number.
    fn time<T: std::str::FromStr>(self, count: impl FnOnce(i64) -> Read<Option<T>>) -> Read<T> {
        let time = match self.present()?.parse::<String>() {
            Some(text) => text.trim_end_matches('Z').parse().ok(),
            None => count(self.parse().ok_or(OUT_OF_RANGE)?)?,
        };
        time.ok_or(OUT_OF_RANGE)
    }

    fn span(self, count: i64) -> Read<Option<TimeDelta>> {
        let span = match (self.form.encoding(), self.form) {
            (Some(Encoding::Millis), _) => TimeDelta::try_milliseconds(count),
            (Some(Encoding::Micros), _) => Some(TimeDelta::microseconds(count)),
            (Some(Encoding::Nanos), _) => Some(TimeDelta::nanoseconds(count)),
            (_, Form::Unstated) => {
                return Err("has no schema to give its unit: list it in `Table::ENCODINGS`");
            }
            _ => None,
        };
        Ok(span.filter(|_| count.unsigned_abs() < INFINITE))
    }
}

fn since_epoch(span: Option<TimeDelta>) -> Option<NaiveDateTime> {
    DateTime::UNIX_EPOCH.naive_utc().checked_add_signed(span?)
}

impl FromColumn for NaiveDate {
    fn from_cell(cell: Cell<'_>) -> Read<Self> {
        let is_days = matches!(cell.form, Form::Days | Form::Unstated);
        let date = |days| since_epoch(TimeDelta::try_days(days).filter(|_| is_days));
        cell.time(|days| Ok(date(days).map(|it| it.date())))
    }
}

impl FromColumn for NaiveTime {
    fn from_cell(cell: Cell<'_>) -> Read<Self> {
        let of_first_day = |it: &NaiveDateTime| it.date() == DateTime::UNIX_EPOCH.date_naive();
        cell.time(|count| {
            Ok(since_epoch(cell.span(count)?)
                .filter(of_first_day)
                .map(|it| it.time()))
        })
    }
}

impl FromColumn for NaiveDateTime {
    fn from_cell(cell: Cell<'_>) -> Read<Self> {
        cell.time(|count| cell.span(count).map(since_epoch))
    }
}

impl FromColumn for DateTime<Utc> {
    fn from_cell(cell: Cell<'_>) -> Read<Self> {
        let text: String = cell.plain("has no time zone: read it as a `NaiveDateTime`")?;
        text.parse().map_err(|_| OUT_OF_RANGE)
    }
}

impl FromColumn for TimeDelta {
    fn from_cell(cell: Cell<'_>) -> Read<Self> {
        let count = cell.plain("is not a number, as `interval.handling.mode=numeric` writes it")?;
        cell.span(count)?.ok_or(OUT_OF_RANGE)
    }
}
