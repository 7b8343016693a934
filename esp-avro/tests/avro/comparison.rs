//! Comparing two schemas without a datum.

use esp_avro::{Limits, Schema};
use esp_derive::Data;
use serde_json::{Value, json};

use crate::codec::{array, evolve, parse, record};
use crate::samples::{Order, Tree};

fn schema(json: &Value) -> Schema {
    parse(&json.to_string()).unwrap()
}

fn mismatches(writer: &Value, reader: &Value) -> Vec<String> {
    let found = schema(reader).mismatches(&schema(writer));
    found.iter().map(ToString::to_string).collect()
}

/// `None` if all is read; otherwise whether esp, at least, converts it.
fn converted(writer: &Value, reader: &Value) -> Option<bool> {
    let found = schema(reader).mismatches(&schema(writer));
    assert!(found.len() <= 1, "{found:?}");
    found.first().map(|it| it.is_converted())
}

fn with_fields(fields: Value) -> Value {
    json!({"type": "record", "name": "R", "fields": fields})
}

fn decimal(precision: u32, scale: u32) -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
}

fn logical(kind: &str, name: &str) -> Value {
    json!({"type": kind, "logicalType": name})
}

#[test]
fn a_schema_reads_all_of_its_own_datums_even_if_it_is_recursive() {
    for schema in [
        Schema::of::<Order>().unwrap(),
        Schema::of::<Tree>().unwrap(),
    ] {
        assert_eq!(schema.mismatches(&schema), []);
    }
}

#[test]
fn every_fault_is_listed_with_its_path() {
    let order = |line| record("Order", [("lines", array(line))]);
    let writer = order(record("Line", [("count", json!("long"))]));
    let fields = [
        ("count", json!("int")),
        ("sku", json!("string")),
        ("tax", json!("int")),
    ];
    assert_eq!(
        mismatches(&writer, &order(record("Line", fields))),
        [
            "field `lines[*].sku`: the writer lacks it, and the reader has no default",
            "field `lines[*].tax`: the writer lacks it, and the reader has no default",
            "field `lines[*].count`: the writer has long, which the reader's int does not take",
        ]
    );
}

#[test]
fn a_lost_branch_counts_though_a_reader_takes_the_other_datums() {
    assert_eq!(evolve::<Option<i64>, i64>(&Some(7)).unwrap(), 7);
    let (optional, required) = (json!(["null", "long"]), json!("long"));
    let lost = "the writer has null, which the reader's long does not take";
    assert_eq!(mismatches(&optional, &required), [lost]);
    assert_eq!(converted(&required, &optional), None);
}

#[test]
fn a_fault_inside_a_branch_counts() {
    let payment = |kind| json!(["null", record("Card", [("number", json!(kind))])]);
    let found = schema(&payment("int")).mismatches(&schema(&payment("string")));
    let paths: Vec<_> = found.iter().map(|it| it.field()).collect();
    assert_eq!(paths, [Some("number")]);
}

#[test]
fn a_lost_symbol_counts_unless_the_reader_has_a_default() {
    let writer = json!({"type": "enum", "name": "E", "symbols": ["A", "B"]});
    let mut reader = json!({"type": "enum", "name": "E", "symbols": ["A"]});
    let lost = "the reader lacks the symbol `B`, and has no default";
    assert_eq!(mismatches(&writer, &reader), [lost]);
    reader["default"] = json!("A");
    assert_eq!(converted(&writer, &reader), None);
}

#[test]
fn a_decimal_may_gain_digits_but_not_lose_them_or_change_scale() {
    assert_eq!(converted(&decimal(9, 2), &decimal(12, 2)), None);
    assert_eq!(converted(&decimal(9, 2), &decimal(8, 2)), Some(false));
    assert_eq!(converted(&decimal(9, 2), &decimal(12, 1)), Some(false));
    assert_eq!(converted(&decimal(9, 2), &decimal(9, 3)), Some(false));
    assert_eq!(converted(&decimal(9, 2), &decimal(10, 3)), Some(true));
}

#[test]
fn a_change_of_time_unit_counts_though_esp_converts_it() {
    let millis = logical("long", "timestamp-millis");
    let micros = logical("long", "timestamp-micros");
    assert_eq!(converted(&millis, &micros), Some(true));
    assert_eq!(converted(&micros, &millis), Some(true));
    assert_eq!(converted(&json!("long"), &micros), Some(false));
}

#[test]
fn text_is_not_read_from_what_may_be_anything() {
    let (string, bytes, uuid) = (json!("string"), json!("bytes"), logical("string", "uuid"));
    assert_eq!(converted(&bytes, &string), Some(false));
    assert_eq!(converted(&string, &uuid), Some(false));
    assert_eq!(converted(&string, &bytes), None);
    assert_eq!(converted(&uuid, &string), None);
}

#[test]
fn a_fixed_matches_only_its_like_in_other_readers() {
    let fixed = |name| json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"});
    assert_eq!(converted(&fixed("A"), &fixed("A")), None);
    assert_eq!(converted(&fixed("A"), &fixed("B")), Some(true));
    assert_eq!(
        converted(&fixed("A"), &logical("string", "uuid")),
        Some(true)
    );
}

#[test]
fn promotions_and_aliases_are_no_mismatch() {
    let writer = record("a.Old", [("n", json!("int"))]);
    let reader = json!({"type": "record", "name": "b.New", "aliases": ["a.Old"], "fields": [
        {"name": "count", "aliases": ["n"], "type": "long"},
        {"name": "note", "type": "string", "default": ""},
    ]});
    assert_eq!(converted(&writer, &reader), None);
}

#[test]
fn a_default_does_not_stand_in_for_a_field_that_the_writer_renamed() {
    let old = with_fields(json!([{"name": "fee", "type": "long", "default": 0}]));
    let new = with_fields(json!([{"name": "charge", "aliases": ["fee"], "type": "long"}]));
    let dropped =
        "field `fee`: the writer calls it `charge`, so the reader would always take its default";
    assert_eq!(mismatches(&new, &old), [dropped]);
}

#[test]
fn a_long_chain_that_doubles_at_each_level_gives_one_short_answer() {
    let chain = |leaf| {
        let mut texts = vec![record("T0", [("leaf", json!(leaf))]).to_string()];
        for level in 1..2000 {
            let inner = json!(format!("T{}", level - 1));
            let fields = [("left", inner.clone()), ("right", inner)];
            texts.push(record(&format!("T{level}"), fields).to_string());
        }
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        Schema::parse(r#""T1999""#, &texts, &Limits::default()).unwrap()
    };
    let found = chain("int").mismatches(&chain("long"));
    assert_eq!(found.len(), 1);
    let path = found[0].field().unwrap();
    assert!(path.starts_with("left.left.") && path.len() < 600, "{path}");
}

#[test]
fn counterparts_follow_the_aliases_of_either_schema() {
    #[derive(Data)]
    #[data(name = "Parcel")]
    struct Earlier {
        #[data(unit = "g")]
        weight: i32,
        #[data(alias = "depth", unit = "mm")]
        length: i32,
        gone: i32,
    }
    #[derive(Data)]
    #[data(name = "Parcel")]
    struct Later {
        #[data(alias = "weight", unit = "kg")]
        mass: i32,
        #[data(unit = "cm")]
        depth: i32,
    }
    let (earlier, later) = (
        Schema::of::<Earlier>().unwrap(),
        Schema::of::<Later>().unwrap(),
    );
    let pairs = later.counterparts(&earlier);
    let units: Vec<_> = (pairs.iter())
        .map(|pair| (pair.later.field, pair.earlier.unit, pair.later.unit))
        .collect();
    let expected = [
        (None, None, None),
        (Some("mass"), Some("g"), Some("kg")),
        (Some("depth"), Some("mm"), Some("cm")),
    ];
    assert_eq!(units, expected);
}

#[test]
fn only_docs_are_left_out_of_equality_apart_from_docs() {
    let with = |key: &str, value: Value| {
        let mut field = json!({"name": "n", "type": "long"});
        field[key] = value;
        schema(&with_fields(json!([field])))
    };
    let plain = with("doc", json!("One."));
    assert!(plain.equals_apart_from_docs(&with("doc", json!("Two."))));
    assert!(!plain.equals_apart_from_docs(&with("default", json!(0))));
    assert!(!plain.equals_apart_from_docs(&with("aliases", json!(["m"]))));
}

#[test]
fn an_outline_has_the_top_level_fields_alone() {
    let inner = record("Inner", [("hidden", json!("int"))]);
    let outer = schema(&record("Outer", [("id", json!("long")), ("inner", inner)]));
    assert_eq!(
        outer.outline().collect::<Vec<_>>(),
        [("id", "long"), ("inner", "record")]
    );
    assert_eq!(schema(&json!("long")).outline().count(), 0);
}
