//! The arguments of a statement.

use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::transport::Record;

pub enum Arg<'a> {
    Int(Option<i64>),
    Bool(bool),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
    Time(Option<DateTime<Utc>>),
    /// Many rows at once. PostgreSQL gets a parameter for each column, as an array. SQLite gets
    /// one parameter: a JSON array of rows, with bytes in hexadecimal.
    ///
    /// In a frequent statement, write an array as `(SELECT $1::text[])`. If PostgreSQL sees that an
    /// array is short, it expects to gain by planning every run anew, which costs more than the run.
    Table(Vec<Column<'a>>),
}

pub enum Column<'a> {
    Int(Vec<i64>),
    Text(Vec<&'a str>),
    Bytes(Vec<&'a [u8]>),
    Time(Vec<Option<DateTime<Utc>>>),
    NullableInt(Vec<Option<i64>>),
    NullableText(Vec<Option<&'a str>>),
    NullableBytes(Vec<Option<&'a [u8]>>),
}

impl<'a> Arg<'a> {
    /// The arguments for `topic, key, headers, value`.
    pub(crate) fn record(record: &'a Record) -> [Self; 4] {
        [
            record.topic().into(),
            record.key().into(),
            record.headers().as_packed().into(),
            record.value().into(),
        ]
    }
}

macro_rules! args_from {
    ($($variant:ident($type:ty),)+) => {$(
        impl<'a> From<$type> for Arg<'a> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

args_from! {
    Int(i64),
    Int(Option<i64>),
    Bool(bool),
    Text(&'a str),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
    Bytes(Option<&'a [u8]>),
    Time(DateTime<Utc>),
    Time(Option<DateTime<Utc>>),
}

impl<'a> From<Column<'a>> for Arg<'a> {
    fn from(column: Column<'a>) -> Self {
        Self::Table(vec![column])
    }
}

/// In microseconds.
impl From<Duration> for Arg<'_> {
    fn from(time: Duration) -> Self {
        i64::try_from(time.as_micros()).unwrap_or(i64::MAX).into()
    }
}

impl From<usize> for Arg<'_> {
    fn from(count: usize) -> Self {
        i64::try_from(count).unwrap_or(i64::MAX).into()
    }
}
