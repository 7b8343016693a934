//! Typed values as the JSON that a person or a model writes.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use esp_avro::{Data, JsonForm};
use esp_derive::Data;
use proptest::prelude::*;
use rust_decimal::Decimal;
use serde_json::json;
use uuid::Uuid;

use crate::codec::assert_refused;
use crate::samples::{Money, Order, Payment, Status, Tree, order, seeded};

fn read<T: Data>(json: &str) -> Result<T, esp_avro::Error> {
    JsonForm::new().unwrap().read(json)
}

fn amount(json: &str) -> Result<Decimal, esp_avro::Error> {
    read::<Money>(&format!(r#"{{"amount": {json}, "currency": "EUR"}}"#)).map(|it| it.amount)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn what_is_written_is_read_back(order in order()) {
        let form = JsonForm::<Order>::new().unwrap();
        prop_assert_eq!(form.read(&form.write(&order).unwrap()).unwrap(), order);
    }
}

#[test]
fn a_number_is_read_exactly_however_it_is_spelt() {
    for json in [
        r#""1250.5""#,
        r#""1250.5000""#,
        "1250.50",
        "1.2505e3",
        "125050E-2",
        r#""001250.5""#,
    ] {
        assert_eq!(amount(json).unwrap(), Decimal::new(12505, 1), "{json}");
    }
    assert_eq!(
        amount("-12345678901234567890.12").unwrap().to_string(),
        "-12345678901234567890.12"
    );
    assert_eq!(amount("0e2000000000").unwrap(), Decimal::ZERO);
    assert_eq!(
        read::<Vec<i64>>(r#"[9007199254740993, "7", 7.0, -1e3]"#).unwrap(),
        [9007199254740993, 7, 7, -1000]
    );
}

#[test]
fn a_number_that_is_ambiguous_or_does_not_fit_is_refused() {
    for (json, reason) in [
        ("0.10000000000000000001", "never rounded"),
        ("1e-2000000000", "never rounded"),
        ("1e27", "precision"),
        ("1e2000000000", "out of range"),
        (r#""1,250""#, "no grouping"),
        (r#""12,50""#, "no grouping"),
        (r#""€12""#, "expected a decimal"),
        (r#""""#, "expected a decimal"),
        ("null", "required"),
    ] {
        assert_refused(amount(json), Some("amount"), reason);
    }
    assert_refused(read::<i64>("1.5"), None, "a whole number");
    assert_refused(read::<Vec<u16>>("[1, -1]"), Some("[1]"), "out of range");
    assert_refused(read::<f32>("1e39"), None, "a number");
    assert_refused(read::<f64>(r#""NaN""#), None, "a number");
    assert_refused(read::<String>("7"), None, "a string");
}

#[test]
fn a_time_needs_an_offset_exactly_if_its_type_has_one() {
    let time = read::<DateTime<Utc>>(r#""2026-03-31T14:30:00+02:00""#);
    assert_eq!(time.unwrap().to_rfc3339(), "2026-03-31T12:30:00+00:00");
    assert_refused(
        read::<DateTime<Utc>>(r#""2026-03-31T14:30:00""#),
        None,
        "with its offset",
    );
    assert_refused(read::<DateTime<Utc>>("1774967400"), None, "with its offset");
    assert_refused(
        read::<NaiveDateTime>(r#""2026-03-31T14:30:00Z""#),
        None,
        "no offset",
    );
    assert_refused(read::<NaiveTime>(r#""14:30:00+02:00""#), None, "no offset");
    for day in ["26-03-31", "01/02/2026", "2026-02-30"] {
        assert_refused(read::<NaiveDate>(&format!("{day:?}")), None, "a date");
    }
    assert_refused(read::<Uuid>(r#""1234""#), None, "a UUID");
}

#[test]
fn keys_are_known_and_given_once_and_a_variant_has_one() {
    assert_eq!(read::<Payment>(r#"{"Cash": {}}"#).unwrap(), Payment::Cash);
    for json in [
        r#"{"Cheque": {}}"#,
        r#"{"Cash": {}, "Card": {}}"#,
        "{}",
        "null",
    ] {
        assert_refused(
            read::<Payment>(json),
            None,
            "one of `Cash`, `Card`, `Voucher`",
        );
    }
    assert_refused(
        read::<Payment>(r#"{"Card": {"number": "1", "number": "2"}}"#),
        Some("Card.number"),
        "twice",
    );
    assert_refused(
        read::<BTreeMap<String, bool>>(r#"{"a": true, "a": false}"#),
        Some("[*]"),
        "twice",
    );
    assert_refused(
        read::<Tree>(r#"{"left": {"rigth": null}}"#),
        Some("left"),
        "no field `rigth`, only [`left`, `right`]",
    );
    assert_refused(
        read::<Status>(r#""Closed""#),
        None,
        "one of `Unknown`, `Open`, `PAID`",
    );
    let deep = format!("{}null{}", r#"{"left":"#.repeat(5000), "}".repeat(5000));
    assert!(
        read::<Tree>(&deep)
            .unwrap_err()
            .to_string()
            .contains("max_depth")
    );
}

/// A tip.
#[derive(Data, Debug, PartialEq)]
#[data(name = "t.Tip")]
struct Tip {
    /// How much.
    #[data(scale = 2, default = Decimal::new(150, 2), unit = "euros")]
    amount: Decimal,
    #[data(default = Some(5))]
    stars: Option<i32>,
    note: Option<String>,
}

#[test]
fn what_is_left_out_takes_its_default() {
    let tip = |stars| Tip {
        amount: Decimal::new(150, 2),
        stars,
        note: None,
    };
    assert_eq!(read::<Tip>("{}").unwrap(), tip(Some(5)));
    assert_eq!(
        read::<Tip>(r#"{"amount": null, "stars": null}"#).unwrap(),
        tip(None)
    );
}

#[test]
fn the_schema_has_the_docs_the_forms_and_the_defaults() {
    let words = r#"How much. In euros. Written as a decimal with at most 2 places and no grouping, as a string such as "1250.00"."#;
    let expected = json!({
        "type": "object",
        "description": "A tip.",
        "additionalProperties": false,
        "required": [],
        "properties": {
            "amount": { "type": "string", "title": "Decimal", "pattern": r"^-?[0-9]+(\.[0-9]{1,2})?$", "default": "1.50", "description": words },
            "stars": { "anyOf": [{ "type": "null" }, { "type": "integer" }], "default": 5 },
            "note": { "anyOf": [{ "type": "null" }, { "type": "string" }] },
        },
    });
    assert_eq!(JsonForm::<Tip>::new().unwrap().schema(), expected);

    let order = JsonForm::<Order>::new().unwrap().schema();
    assert_eq!(
        order["properties"]["payment"]["anyOf"][2]["required"],
        json!(["Card"])
    );
    assert_eq!(
        order["$defs"]["com.acme.Tree"]["properties"]["left"]["anyOf"][1],
        json!({ "$ref": "#/$defs/com.acme.Tree" })
    );
}

#[test]
fn equal_hash_maps_are_written_alike() {
    let entries = || ('a'..='h').map(|key| (key.to_string(), 1_i64));
    let hashed = JsonForm::<HashMap<String, i64>>::new()
        .unwrap()
        .write(&entries().collect());
    let sorted = JsonForm::<BTreeMap<String, i64>>::new()
        .unwrap()
        .write(&entries().collect());
    assert_eq!(hashed.unwrap(), sorted.unwrap());
}
