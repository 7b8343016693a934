//! Times, decimals and UUIDs: converted exactly or refused.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use esp_derive::Data;
use proptest::prelude::*;
use rust_decimal::Decimal;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::codec::{assert_refused, assert_round_trip, evolve, read, try_write, write};
use crate::samples::seeded;

#[derive(Data, Debug, PartialEq)]
struct Cents(#[data(scale = 2)] Decimal);

#[derive(Data, Debug, PartialEq)]
struct Wide(#[data(scale = 6, precision = 38)] Decimal);

fn decimal(text: &str) -> Decimal {
    text.parse().unwrap()
}

fn logical(kind: &str, name: &str) -> Value {
    json!({"type": kind, "logicalType": name})
}

#[test]
fn another_time_unit_is_converted_exactly() {
    for (unit, ticks, expected) in [
        ("millis", 1_700_000_000_123_i64, "2023-11-14T22:13:20.123"),
        ("millis", -1, "1969-12-31T23:59:59.999"),
        ("micros", -1, "1969-12-31T23:59:59.999999"),
        ("nanos", 1_000_000_001, "1970-01-01T00:00:01.000000001"),
    ] {
        let expected: NaiveDateTime = expected.parse().unwrap();
        let writer = logical("long", &format!("timestamp-{unit}"));
        let instant = read::<DateTime<Utc>>(&writer, &write(&ticks));
        assert_eq!(instant.unwrap(), expected.and_utc());
        let writer = logical("long", &format!("local-timestamp-{unit}"));
        let local = read::<NaiveDateTime>(&writer, &write(&ticks));
        assert_eq!(local.unwrap(), expected);
    }
    let time = read::<NaiveTime>(&logical("int", "time-millis"), &write(&61_500));
    assert_eq!(time.unwrap().to_string(), "00:01:01.500");
    let day = read::<NaiveDate>(&logical("int", "date"), &write(&-1));
    assert_eq!(day.unwrap().to_string(), "1969-12-31");
}

#[test]
fn a_unit_or_a_zone_is_never_guessed() {
    let instant = DateTime::UNIX_EPOCH;
    let reason = "does not match";
    assert_refused(evolve::<_, DateTime<Utc>>(&1_i64), None, reason);
    assert_refused(evolve::<_, i64>(&instant), None, reason);
    assert_refused(evolve::<_, NaiveDateTime>(&instant), None, reason);
    assert_refused(evolve::<_, NaiveTime>(&instant.date_naive()), None, reason);
    assert_refused(evolve::<_, Cents>(&vec![1_u8]), None, reason);
    assert_refused(evolve::<_, String>(&Cents(Decimal::ONE)), None, reason);
}

#[test]
fn an_unknown_or_misplaced_logical_type_is_ignored() {
    assert_eq!(read::<i64>(&logical("long", "cents"), &[2]).unwrap(), 1);
    assert_eq!(read::<i64>(&logical("long", "date"), &[2]).unwrap(), 1);
}

#[test]
fn times_out_of_range_are_refused() {
    let millis = logical("long", "timestamp-millis");
    let far = read::<DateTime<Utc>>(&millis, &write(&i64::MAX));
    assert_refused(far, None, "out of range");
    let day = read::<NaiveDate>(&logical("int", "date"), &write(&i32::MAX));
    assert_refused(day, None, "out of range");
    for micros in [-1, 86_400_000_000_i64] {
        let time = read::<NaiveTime>(&logical("long", "time-micros"), &write(&micros));
        assert_refused(time, None, "out of range");
    }
}

#[test]
fn times_are_truncated_to_microseconds_and_always_decode() {
    let cut = |text: &str| evolve::<NaiveTime, NaiveTime>(&text.parse().unwrap()).unwrap();
    assert_eq!(cut("01:00:00.000001999").to_string(), "01:00:00.000001");
    assert_eq!(cut("23:59:60.5").to_string(), "23:59:59.999999");
    assert!(evolve::<_, DateTime<Utc>>(&DateTime::<Utc>::MAX_UTC).is_ok());
    assert_round_trip(&DateTime::<Utc>::MIN_UTC);
    assert_round_trip(&vec![NaiveDate::MIN, NaiveDate::MAX]);
}

#[test]
fn another_decimal_scale_is_converted_or_refused() {
    let narrow = |text| evolve::<_, Cents>(&Wide(decimal(text)));
    assert_eq!(narrow("-12.340000").unwrap().0.to_string(), "-12.34");
    assert_refused(narrow("12.345"), None, "scale of 2");
    let long = narrow("1000000000000000000000000000");
    assert_refused(long, None, "precision of 28");
    let wide = evolve::<_, Wide>(&Cents(decimal("0.01"))).unwrap();
    assert_eq!(wide.0.to_string(), "0.010000");

    let absurd = u64::MAX;
    let writer =
        json!({"type": "bytes", "logicalType": "decimal", "precision": absurd, "scale": absurd});
    assert_eq!(read::<Cents>(&writer, &[2, 0]).unwrap().0, Decimal::ZERO);
    assert_refused(read::<Cents>(&writer, &[2, 1]), None, "scale of 2");
    assert_refused(read::<Cents>(&writer, &[0]), None, "empty");
}

#[test]
fn a_decimal_is_written_in_the_fewest_bytes_and_never_rounded() {
    for (text, bytes) in [
        ("0", &[0][..]),
        ("1.27", &[0x7f]),
        ("1.2800", &[0, 0x80]),
        ("-1.28", &[0x80]),
        ("-1.29", &[0xff, 0x7f]),
    ] {
        assert_eq!(&write(&Cents(decimal(text)))[1..], bytes, "{text}");
    }
    assert_refused(try_write(&Cents(decimal("0.001"))), None, "scale of 2");
    assert_refused(try_write(&Cents(Decimal::MAX)), None, "precision of 28");
    assert_round_trip(&vec![Wide(Decimal::MAX), Wide(Decimal::MIN)]);
}

#[test]
fn a_decimal_on_a_fixed_is_read() {
    let writer = json!({
        "type": "fixed", "name": "Big", "size": 20,
        "logicalType": "decimal", "precision": 45, "scale": 1,
    });
    let minus_a_tenth = read::<Cents>(&writer, &[0xff; 20]);
    assert_eq!(minus_a_tenth.unwrap().0, decimal("-0.1"));
    assert_refused(read::<Cents>(&writer, &[1; 20]), None, "out of range");
}

#[test]
fn a_uuid_is_read_from_a_string_or_a_fixed() {
    let id = Uuid::from_u128(0x0123_4567_89ab_cdef);
    let fixed = json!({"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"});
    assert_eq!(read::<Uuid>(&fixed, id.as_bytes()).unwrap(), id);
    assert_eq!(evolve::<_, Uuid>(&id.to_string()).unwrap(), id);
    assert_eq!(evolve::<_, String>(&id).unwrap(), id.to_string());
    assert_refused(evolve::<_, Uuid>(&"4111".to_owned()), None, "not a UUID");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_decimal_that_is_accepted_keeps_its_value(
        units in -(1_i128 << 95)..1 << 95, shift in 0..96_u32, scale in 0..9_u32,
    ) {
        let value = Decimal::from_i128_with_scale(units >> shift, scale);
        let places = value.normalize().scale();
        prop_assert_eq!(try_write(&Wide(value)).is_ok(), places <= 6);
        if places <= 6 {
            assert_round_trip(&Wide(value));
            let fits = places <= 2 && value.abs() < decimal("100000000000000000000000000");
            let narrowed = evolve::<_, Cents>(&Wide(value)).ok();
            prop_assert_eq!(narrowed, fits.then_some(Cents(value)));
        }
    }
}
