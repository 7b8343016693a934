//! chrono's dates and times. They are written in microseconds, and read exactly from any unit.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};

use crate::binary::{Input, Output};
use crate::error::Cause;
use crate::resolve::Step;
use crate::schema::{Builder, Logical, NodeId, Primitive, TimeUnit};
use crate::{Data, Error};

/// 1970-01-01 in chrono's count of days.
const EPOCH_DAY: i32 = 719_163;

impl Data for NaiveDate {
    fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
        Ok(schema.logical(Primitive::Int, Logical::Date))
    }

    #[inline]
    fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
        out.long((value.num_days_from_ce() - EPOCH_DAY).into());
        Ok(())
    }

    #[inline]
    fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
        (input.integer::<i32>("NaiveDate")?.checked_add(EPOCH_DAY))
            .and_then(Self::from_num_days_from_ce_opt)
            .ok_or_else(|| Cause::OutOfRange("NaiveDate").into())
    }

    show_with_debug!();
}

/// A time as whole seconds from its origin, and nanoseconds after them.
pub(crate) trait Clock: Sized {
    fn split(&self) -> (i64, u32);
    fn join(seconds: i64, nanos: u32) -> Option<Self>;
}

impl Clock for DateTime<Utc> {
    #[inline]
    fn split(&self) -> (i64, u32) {
        (self.timestamp(), self.timestamp_subsec_nanos())
    }

    #[inline]
    fn join(seconds: i64, nanos: u32) -> Option<Self> {
        Self::from_timestamp(seconds, nanos)
    }
}

impl Clock for NaiveDateTime {
    #[inline]
    fn split(&self) -> (i64, u32) {
        self.and_utc().split()
    }

    #[inline]
    fn join(seconds: i64, nanos: u32) -> Option<Self> {
        DateTime::join(seconds, nanos).map(|time| time.naive_utc())
    }
}

impl Clock for NaiveTime {
    #[inline]
    fn split(&self) -> (i64, u32) {
        (self.num_seconds_from_midnight().into(), self.nanosecond())
    }

    #[inline]
    fn join(seconds: i64, nanos: u32) -> Option<Self> {
        Self::from_num_seconds_from_midnight_opt(seconds.try_into().ok()?, nanos)
    }
}

#[inline]
fn read<T: Clock>(unit: TimeUnit, name: &'static str, input: &mut Input<'_>) -> Result<T, Error> {
    from_ticks(input.long()?, unit).ok_or_else(|| Cause::OutOfRange(name).into())
}

#[inline]
pub(crate) fn from_ticks<T: Clock>(ticks: i64, unit: TimeUnit) -> Option<T> {
    let split = |per_second: i64| {
        let nanos = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
        (ticks.div_euclid(per_second), nanos as u32)
    };
    let (seconds, nanos) = match unit {
        TimeUnit::Millis => split(1_000),
        TimeUnit::Micros => split(1_000_000),
        TimeUnit::Nanos => split(1_000_000_000),
    };
    T::join(seconds, nanos)
}

macro_rules! clock {
    ($type:ty, $logical:ident) => {
        impl Data for $type {
            fn avro_describe(schema: &mut Builder) -> Result<NodeId, Error> {
                Ok(schema.logical(Primitive::Long, Logical::$logical(TimeUnit::Micros)))
            }

            #[inline]
            fn avro_encode(value: &Self, out: &mut Output<'_>) -> Result<(), Error> {
                // chrono ends at year 262,142, so this cannot overflow. It shows a leap second as
                // surplus nanoseconds, which Avro has no room for.
                let (seconds, nanos) = value.split();
                out.long(seconds * 1_000_000 + i64::from(nanos.min(999_999_999) / 1_000));
                Ok(())
            }

            #[inline]
            fn avro_decode(input: &mut Input<'_>) -> Result<Self, Error> {
                read(TimeUnit::Micros, stringify!($type), input)
            }

            #[inline]
            fn avro_convert(step: &Step, input: &mut Input<'_>) -> Result<Self, Error> {
                match step {
                    Step::FromUnit(unit) => read(*unit, stringify!($type), input),
                    _ => Err(Step::misapplied()),
                }
            }

            show_with_debug!();
        }
    };
}

clock!(DateTime<Utc>, Timestamp);
clock!(NaiveDateTime, LocalTimestamp);
clock!(NaiveTime, Time);
