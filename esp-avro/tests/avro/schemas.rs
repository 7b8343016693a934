//! Parsing schemas, and their written forms.

use esp_avro::{Limits, Schema};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::codec::{assert_refused, parse, record};

const ORDER: &str = r#"
{"type": "record", "name": "Order", "namespace": "com.acme", "doc": "An order.", "fields": [
    {"name": "total", "type": {"type": "record", "name": "Money", "fields": [
        {"name": "amount", "type":
            {"scale": 2, "precision": 9, "logicalType": "decimal", "type": "bytes"}}]}},
    {"name": "refund", "type": ["null", "Money"], "default": null, "order": "ignore"},
    {"name": "geo", "type": {"type": "record", "name": "geo.Place", "namespace": "x", "fields": [
        {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["\u0041"]}},
        {"name": "id", "type": {"type": "fixed", "name": "Id", "namespace": "", "size": 16,
            "logicalType": "uuid"}}]}},
    {"name": "at", "type": {"type": "map", "values": {"type": "array", "items":
        {"type": "long", "logicalType": "timestamp-millis"}}}},
    {"name": "note", "type": {"type": "string", "avro.java.string": "String"}}]}"#;

/// What `SchemaNormalization.toParsingForm` of Java's Avro 1.12.2 prints for `ORDER`.
const JAVA_CANONICAL_FORM: &str = concat!(
    r#"{"name":"com.acme.Order","type":"record","fields":[{"name":"total","type":{"name":"com.a"#,
    r#"cme.Money","type":"record","fields":[{"name":"amount","type":"bytes"}]}},{"name":"refund"#,
    r#"","type":["null","com.acme.Money"]},{"name":"geo","type":{"name":"geo.Place","type":"rec"#,
    r#"ord","fields":[{"name":"kind","type":{"name":"geo.Kind","type":"enum","symbols":["A"]}},"#,
    r#"{"name":"id","type":{"name":"Id","type":"fixed","size":16}}]}},{"name":"at","type":{"typ"#,
    r#"e":"map","values":{"type":"array","items":"long"}}},{"name":"note","type":"string"}]}"#,
);

#[test]
fn a_nested_type_inherits_the_namespace_and_the_canonical_form_is_javas() {
    let schema = parse(ORDER).unwrap();
    assert_eq!(schema.canonical_form(), JAVA_CANONICAL_FORM);
    assert!(schema.defines("com.acme.Money") && schema.defines("geo.Kind") && schema.defines("Id"));
    assert_eq!(parse(schema.json()).unwrap().json(), schema.json());
}

#[test]
fn the_fingerprint_is_of_the_canonical_form_with_logical_types() {
    let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}"#;
    let millis = r#"{"type":"long","logicalType":"timestamp-millis"}"#;
    let text = JAVA_CANONICAL_FORM
        .replace(r#""bytes""#, decimal)
        .replace(r#""long""#, millis)
        .replace(r#""size":16"#, r#""size":16,"logicalType":"uuid""#);
    let fingerprint = |text: &str| parse(text).unwrap().fingerprint();
    assert_eq!(fingerprint(ORDER), Sha256::digest(text).as_slice());

    let redocumented = ORDER.replace("An order.", "A purchase.");
    assert_eq!(fingerprint(&redocumented), fingerprint(ORDER));
    for (from, to) in [("millis", "micros"), (r#""scale": 2"#, r#""scale": 3"#)] {
        assert_ne!(fingerprint(&ORDER.replace(from, to)), fingerprint(ORDER));
    }
}

#[test]
fn the_fingerprint_in_the_manual_is_right() {
    let schema = parse(r#"{"logicalType": "decimal", "precision": 9, "type": "bytes"}"#).unwrap();
    assert_eq!(
        hex::encode(schema.fingerprint()),
        "6f18de98eaac3277aea3513f04502abd51dafa9a38f1a1e67cb37c2436bd5a5a"
    );
}

#[test]
fn references_are_written_in_place_and_unused_ones_do_not_count() {
    let money = record("a.Money", [("cents", json!("long"))]);
    let price = record("a.Price", [("net", money.clone())]);
    let fee = record("b.Fee", [("flat", money)]);
    let unused = record("c.Unused", [("spare", json!("int"))]);
    let by_name = record(
        "a.Line",
        [("price", json!("Price")), ("fee", json!("b.Fee"))],
    );
    let references = [&price, &fee, &unused].map(ToString::to_string);
    let references = references.each_ref().map(String::as_str);
    let schema = Schema::parse(&by_name.to_string(), &references, &Limits::default()).unwrap();

    let fee = record("b.Fee", [("flat", json!("a.Money"))]);
    let in_place = record("a.Line", [("price", price), ("fee", fee)]);
    assert_eq!(schema.json(), parse(&in_place.to_string()).unwrap().json());
    assert!(schema.has_field("cents") && !schema.has_field("spare"));
    assert!(!schema.defines("c.Unused"));
}

#[test]
fn references_that_disagree_on_a_type_are_refused() {
    let [long, int] = ["long", "int"].map(|it| record("Money", [("n", json!(it))]).to_string());
    let schema = Schema::parse(r#""Money""#, &[&long, &int], &Limits::default());
    assert_refused(schema, None, "defined twice");
}

#[test]
fn what_other_implementations_register_is_accepted() {
    for schema in [
        json!({"type": "record", "name": "Value", "namespace": "db-1.public", "fields": []}),
        json!({"type": "record", "name": "Größe", "aliases": ["not valid"], "fields": []}),
        json!({"type": "error", "name": "Failure", "namespace": null, "fields": []}),
        json!({"type": "record", "name": "Lax", "fields": [
            {"name": "count", "type": "int", "default": null},
        ]}),
        record("List", [("next", json!(["null", {"type": "List"}]))]),
        json!([]),
    ] {
        assert!(parse(&schema.to_string()).is_ok(), "{schema}");
    }
}

#[test]
fn a_default_keeps_its_last_digit() {
    for default in ["9.265066237858661e-31", "9.410135113054553e-31"] {
        let field = format!(r#"{{"name":"rate","type":"double","default":{default}}}"#);
        let text = format!(r#"{{"type":"record","name":"Loan","fields":[{field}]}}"#);
        assert_eq!(parse(&text).unwrap().json(), text);
    }
}

#[test]
fn invalid_schemas_are_refused_with_the_reason() {
    let int = || json!("int");
    let enumeration = |symbols| json!({"type": "enum", "name": "E", "symbols": symbols});
    for (schema, field, reason) in [
        (json!(7), None, "must be a string, object or array"),
        (json!({"type": "array"}), None, "`items` is missing"),
        (json!(["int", "int"]), None, "`int` twice"),
        (json!(["null", ["int"]]), None, "another union"),
        (record("int", []), None, "cannot name a type"),
        (record("a.9", []), None, "cannot name a type"),
        (record("R", [("a", int()), ("a", int())]), None, "twice"),
        (record("R", [("a\n", int())]), None, "`a\\n` is not a valid"),
        (record("R", [("a", record("R", []))]), Some("a"), "twice"),
        (
            record("x.R", [("a", json!("S"))]),
            Some("a"),
            "`x.S` is not",
        ),
        (enumeration(["A", "A"]), None, "symbol `A` appears twice"),
        (
            json!({"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}),
            None,
            "not one of its symbols",
        ),
        (
            json!({"type": "fixed", "name": "F", "size": -1}),
            None,
            "whole number",
        ),
    ] {
        assert_refused(parse(&schema.to_string()), field, reason);
    }
}

#[test]
fn aliases_are_written_so_that_they_are_read_back_the_same() {
    for name in ["Plain", "a.Qualified"] {
        for alias in ["b.Old", "..Old", "..b.Old", "...", ".."] {
            let text =
                format!(r#"{{"type":"fixed","name":"{name}","aliases":["{alias}"],"size":1}}"#);
            let schema = Schema::parse(&text, &[], &Limits::default()).unwrap();
            assert!(
                schema.json().contains(&format!(r#"["{alias}"]"#)),
                "{text}: {}",
                schema.json()
            );
        }
    }
}
