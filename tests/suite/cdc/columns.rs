//! Single columns, in the encodings that a connector's settings can give them.

use std::fmt::Debug;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use esp_cdc::{Change, Encoding, FromColumn, Operation, Row, Table, Toasted};
use esp_core::__private::Unpack;
use esp_core::Error;
use esp_core::transport::Position;
use rust_decimal::Decimal;

/// A table of one column, whichever it is called.
struct Only<T>(T);

impl<T: FromColumn + Send + Sync + 'static> Table for Only<T> {
    type Key = ();
    const TOPIC: &str = "only";
    const ENCODINGS: &[(&str, Encoding)] = &[
        ("cents", Encoding::Decimal { scale: 2 }),
        ("digits", Encoding::Digits),
        ("nanos", Encoding::Nanos),
    ];

    fn key(_: &Row<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn read(row: &Row<'_>) -> Result<Self, Error> {
        let name = ["cents", "digits", "nanos"]
            .into_iter()
            .find(|it| row.has(it));
        row.get(name.unwrap_or("x")).map(Self)
    }
}

/// What `column` reads as, or why it does not. `schema` is its members of a Connect schema.
fn read<T: FromColumn + Debug + Send + Sync + 'static>(column: &str, schema: &str) -> String {
    let source = r#"{"connector": "postgresql", "ts_ms": 1, "lsn": 1}"#;
    let mut value = format!(r#"{{"op": "c", "source": {source}, "after": {{{column}}}}}"#);
    if !schema.is_empty() {
        let name = column.split(':').next().unwrap();
        let after = format!(
            r#"{{"type": "struct", "field": "after", "fields": [{{"field": {name}, {schema}}}]}}"#
        );
        value = format!(
            r#"{{"schema": {{"type": "struct", "fields": [{after}]}}, "payload": {value}}}"#
        );
    }
    match Change::<Only<T>>::unpack(Some(br#"{"id": 1}"#), value.as_bytes(), Position::new(0, 0)) {
        Ok(change) => match change.operation() {
            Operation::Insert { row, .. } => format!("{:?}", row.0),
            other => panic!("{other:?}"),
        },
        Err(misread) => misread.1.detail().split_once("column ").unwrap().1.into(),
    }
}

fn decimal(scale: i32) -> String {
    let name = "org.apache.kafka.connect.data.Decimal";
    format!(r#""type": "bytes", "name": "{name}", "parameters": {{"scale": "{scale}"}}"#)
}

#[track_caller]
fn assert_says(found: String, expected: &str) {
    assert!(found.contains(expected), "{found}");
}

#[test]
fn a_decimals_scale_comes_from_its_schema_or_its_table_and_is_never_guessed() {
    let read = read::<Decimal>;
    // These are the bytes D7 6D F8, and also look like a number.
    assert_says(
        read(r#""x": "1234""#, ""),
        "`x` has no schema to give its scale",
    );
    assert_eq!(read(r#""cents": "1234""#, ""), "-26588.24");
    assert_eq!(read(r#""cents": "1234""#, &decimal(3)), "-2658.824");
    assert_eq!(read(r#""x": "DA==""#, &decimal(-2)), "1200");
    assert_eq!(read(r#""digits": "1234""#, ""), "1234");
    assert_eq!(read(r#""x": "-0.10""#, r#""type": "string""#), "-0.10");
    assert_eq!(read(r#""x": {"scale": 3, "value": "BNI="}"#, ""), "1.234");
    assert_says(
        self::read::<String>(r#""cents": "BNI=""#, ""),
        "is a decimal",
    );
}

#[test]
fn a_decimal_is_exact_or_refused() {
    let read = read::<Decimal>;
    assert_eq!(
        read(r#""x": 90071992547409931.01"#, &decimal(2)),
        "90071992547409931.01"
    );
    assert_eq!(read(r#""x": 1.2E+7"#, &decimal(-6)), "12000000");
    for schema in ["", r#""type": "double""#] {
        assert_says(read(r#""cents": 0.1"#, schema), "through a float");
    }
    assert_says(read(r#""x": "AQ==""#, &decimal(29)), "more digits");
    assert_eq!(read(r#""x": "Cg==""#, &decimal(29)), format!("0.{:028}", 1));
    assert_eq!(
        read(r#""x": "AA==""#, &decimal(i32::MAX)),
        format!("0.{:028}", 0)
    );
    assert_says(read(r#""x": "AQ==""#, &decimal(i32::MIN)), "more digits");
    assert_says(
        read(&format!(r#""cents": "{}""#, "AQEB".repeat(9)), ""),
        "more digits",
    );
    for malformed in ["NAN", "", "1.2.3", "1_0", "1.-2", "1e"] {
        assert_says(
            read(&format!(r#""digits": "{malformed}""#), ""),
            "not a decimal",
        );
    }
}

#[test]
fn a_time_needs_its_unit_and_infinity_is_no_date() {
    assert_says(
        read::<NaiveDateTime>(r#""x": 5"#, ""),
        "no schema to give its unit",
    );
    assert_eq!(
        read::<NaiveDateTime>(r#""nanos": -1"#, ""),
        "1969-12-31T23:59:59.999999999"
    );
    let connect = r#""type": "int64", "name": "org.apache.kafka.connect.data.Timestamp""#;
    assert_eq!(
        read::<NaiveDateTime>(r#""x": 1500"#, connect),
        "1970-01-01T00:00:01.500"
    );
    assert_says(
        read::<NaiveDate>(r#""x": 1500"#, connect),
        "not a time of this kind",
    );
    assert_says(
        read::<DateTime<Utc>>(r#""x": 1500"#, connect),
        "has no time zone",
    );
    assert_eq!(read::<NaiveDate>(r#""x": "2020-01-02Z""#, ""), "2020-01-02");
    assert_eq!(read::<NaiveTime>(r#""x": "23:02:03Z""#, ""), "23:02:03");
    assert_says(
        read::<NaiveTime>(r#""nanos": 86400000000000"#, ""),
        "out of range",
    );
    assert_says(
        read::<NaiveDateTime>(r#""nanos": 9223372036854775807"#, ""),
        "infinite",
    );
    assert_says(read::<NaiveDate>(r#""x": 2146033979"#, ""), "infinite");
    assert_says(read::<DateTime<Utc>>(r#""x": "-infinity""#, ""), "infinite");
}

#[test]
fn an_unavailable_value_is_neither_null_nor_text() {
    let unavailable = r#""x": "__debezium_unavailable_value""#;
    let large = read::<Toasted<Option<String>>>;
    assert_eq!(large(unavailable, ""), "Unavailable");
    assert_eq!(large(r#""x": null"#, ""), "Available(None)");
    assert_eq!(large(r#""x": "a""#, ""), r#"Available(Some("a"))"#);
    assert_says(
        read::<Option<String>>(unavailable, ""),
        "read it as a `Toasted`",
    );
    assert_eq!(read::<Toasted<Vec<i32>>>(r#""x": []"#, ""), "Available([])");
}

#[test]
fn an_error_names_the_column_and_not_its_value() {
    assert_eq!(
        read::<i16>(r#""x": 40000"#, ""),
        "`x` is not an integer of 16 bits"
    );
    assert_eq!(read::<i64>(r#""y": 1"#, ""), "`x` is not in the record");
    assert_eq!(
        read::<bool>(r#""x": null"#, ""),
        "`x` is null: read it as an `Option`"
    );
    assert_eq!(read::<f64>(r#""x": "1.5""#, ""), "`x` is not a number");
    assert_eq!(read::<f64>(r#""x": "-Infinity""#, ""), "-inf");
}
