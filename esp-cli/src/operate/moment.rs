//! A time on the command line.

use anyhow::{Context, Result};
use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

/// A date in UTC, or a time with its offset, as RFC 3339 or PostgreSQL writes it.
pub(super) fn moment(text: &str) -> Result<DateTime<Utc>> {
    let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc();
    // PostgreSQL leaves out an offset's minutes.
    let of_postgres = |_| DateTime::parse_from_str(text, "%F %T%.f%#z").map(|it| it.to_utc());
    let moment = text.parse().or_else(of_postgres);
    let moment = moment.or_else(|_| text.parse().map(midnight));
    moment.context("write a date, or a time with its offset")
}
