//! No schema or datum may cause a panic, a hang, a stack overflow or a large allocation.

use std::thread;

use esp_avro::{Limits, Reader, Schema};
use esp_derive::Data;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use crate::codec::{array, assert_refused, json_of, longs, parse, read, record, write};
use crate::samples::{Order, Tree, order, seeded};

/// Skips every field that a writer has.
#[derive(Data, Debug)]
#[data(name = "Nothing")]
struct Nothing;

fn skip(kind: Value, datum: &[u8]) -> Result<Nothing, esp_avro::Error> {
    read(&record("Nothing", [("x", kind)]), datum)
}

fn on_a_2_mb_stack(test: fn()) {
    let thread = thread::Builder::new().stack_size(2 << 20);
    thread.spawn(test).unwrap().join().unwrap();
}

#[track_caller]
fn assert_stopped_by<T>(result: Result<T, esp_avro::Error>, limit: &str) {
    let message = result.err().unwrap().to_string();
    assert!(message.contains(limit) && message.len() < 2000, "{message}");
}

#[test]
fn a_few_bytes_that_declare_a_huge_string_or_array_fail_at_once() {
    for size in [i64::MAX, 1 << 40, 500 << 20, -1, i64::MIN] {
        let datum = longs(&[size, 1]);
        assert_refused(read::<String>(&json!("string"), &datum), None, "length");
        assert_refused(skip(json!("bytes"), &datum), Some("x"), "length");
        assert!(read::<Vec<Order>>(&json_of::<Vec<Order>>(), &datum).is_err());
        assert!(skip(json!({"type": "map", "values": "null"}), &datum).is_err());
    }
    let fixed = json!({"type": "fixed", "name": "Huge", "size": usize::MAX});
    assert_refused(skip(fixed, &[0]), Some("x"), "ends too early");
}

#[test]
fn a_huge_array_of_values_that_take_no_bytes_is_refused() {
    let datum = longs(&[i64::MAX, 0]);
    let limit = "max_empty_values";
    let no_bytes = json!({"type": "fixed", "name": "None", "size": 0});
    for item in [json!("null"), record("Empty", []), no_bytes] {
        assert_stopped_by(skip(array(item), &datum), limit);
    }
    let nulls = array(json!("null"));
    assert_stopped_by(read::<Vec<Option<Order>>>(&nulls, &datum), limit);
    let own = json_of::<Vec<Nothing>>();
    assert_stopped_by(read::<Vec<Nothing>>(&own, &datum), limit);
    let many_small = [longs(&[1000]), longs(&[1000, 0]).repeat(1000), vec![0]];
    assert_stopped_by(skip(array(nulls), &many_small.concat()), limit);
}

#[test]
fn malformed_primitives_and_trailing_bytes_are_refused() {
    let long = json!("long");
    assert_refused(read::<i64>(&long, &[0xff; 11]), None, "64 bits");
    assert_refused(read::<i64>(&long, &[0x80]), None, "too early");
    assert_refused(read::<i64>(&long, &[2, 2]), None, "trailing");
    assert_refused(read::<bool>(&json!("boolean"), &[2]), None, "boolean");
    for index in [-1, 2] {
        let value = read::<Option<i64>>(&json!(["null", long]), &longs(&[index, 0]));
        assert_refused(value, None, "lacks");
    }
}

#[test]
fn deep_nesting_stops_at_the_limit() {
    on_a_2_mb_stack(|| {
        let own = read::<Tree>(&json_of::<Tree>(), &[2; 100_000]);
        assert_stopped_by(own, "max_depth");
        let holds_itself = record("Tree", [("left", json!("Tree"))]);
        assert_stopped_by(read::<Tree>(&holds_itself, &[]), "max_depth");
        assert_stopped_by(skip(holds_itself, &[]), "max_depth");

        let mut writer = json_of::<Order>();
        writer["name"] = json!("Large");
        let link = json!({"name": "next", "type": ["null", "Large"]});
        writer["fields"].as_array_mut().unwrap().insert(0, link);
        assert_stopped_by(read::<Large>(&writer, &[2; 1000]), "max_depth");
    });
}

/// Has large stack frames, since an `Order` is held in place.
#[derive(Data)]
#[data(name = "com.acme.Large")]
struct Large {
    next: Option<Box<Large>>,
    first: Option<Order>,
    second: Option<Order>,
    third: Option<Order>,
}

/// A schema of `length` records called `Tree`, each in a reference of its own and each holding the
/// one before in the given fields.
fn chain(length: usize, fields: &[&str], first: Value) -> Schema {
    let link = |level: usize| {
        let kind = format!("n{}.Tree", level - 1);
        let fields = fields.iter().map(|it| json!({"name": it, "type": kind}));
        let fields: Vec<_> = fields.collect();
        json!({"type": "record", "name": format!("n{level}.Tree"), "fields": fields}).to_string()
    };
    let mut texts = vec![record("n0.Tree", [("left", first)]).to_string()];
    texts.extend((1..length).map(link));
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let (last, references) = texts.split_last().unwrap();
    Schema::parse(last, references, &Limits::default()).unwrap()
}

#[test]
fn records_that_double_at_each_level_with_no_bytes_are_refused() {
    for fields in [["left", "right"], ["skipped", "too"]] {
        let reader = Reader::<Tree>::new(&chain(60, &fields, json!("null"))).unwrap();
        assert_stopped_by(reader.read(&[], &Limits::default()), "max_empty_values");
    }
}

#[test]
fn a_long_chain_of_named_types_takes_no_stack() {
    on_a_2_mb_stack(|| {
        let writer = chain(10_000, &["left"], json!("null"));
        assert!(writer.defines("n0.Tree"));
        let reader = Reader::<Tree>::new(&writer).unwrap();
        assert_stopped_by(reader.read(&[], &Limits::default()), "max_depth");
        let wrong_at_the_end = chain(10_000, &["left"], json!("int"));
        assert_stopped_by(Reader::<Tree>::new(&wrong_at_the_end), "does not match");
    });
}

#[test]
fn deeply_nested_json_is_refused() {
    on_a_2_mb_stack(|| {
        let nested = |levels| {
            let open = r#"{"type":"array","items":"#.repeat(levels);
            format!("{open}\"int\"{}", "}".repeat(levels))
        };
        assert!(parse(&nested(127)).is_ok());
        assert_stopped_by(parse(&nested(20_000)), "recursion limit");
    });
}

#[test]
fn json_cannot_be_nested_through_the_private_key_of_serde_json() {
    for key in ["$serde_json", "\\u0024serde_json"] {
        let text =
            format!(r#"{{"doc":"\"","a":{{"{key}::private::RawValue":"[]"}},"type":"int"}}"#);
        assert_stopped_by(parse(&text), "reserves");
    }
}

#[test]
fn a_schema_cannot_be_large_or_grow_large() {
    let limits = Limits::default().with_max_schema_bytes(9);
    assert!(Schema::parse("\"int\"", &[], &limits).is_ok());
    let with_reference = Schema::parse("\"int\"", &["\"int\""], &limits);
    assert_stopped_by(with_reference, "9 (max_schema_bytes)");

    let fields = (0..5000).map(|n| json!({"name": format!("f{n}"), "type": "R"}));
    let fields: Vec<_> = fields.collect();
    let namespace = "n".repeat(300_000);
    let schema = json!({"type": "record", "name": "R", "namespace": namespace, "fields": fields});
    assert_stopped_by(parse(&schema.to_string()), "out of proportion");
}

/// Every place in a JSON value, as a pointer.
fn places(value: &Value, at: String, found: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        places(inner, format!("{at}/{key}"), found);
    }
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        places(inner, format!("{at}/{index}"), found);
    }
    found.push(at);
}

fn replacement() -> impl Strategy<Value = Value> {
    let words = "null int long float bytes string record enum fixed array map decimal uuid date \
                 timestamp-millis com.acme.Order com.acme.Tree Money left note . é";
    let mut values: Vec<_> = words.split(' ').map(Value::from).collect();
    values.extend([json!(null), json!(-1), json!(0), json!(u64::MAX), json!("")]);
    values.extend([json!([]), json!({}), json!(["null", "com.acme.Order"])]);
    select(values)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn damaged_datums_are_refused_or_read_as_something_that_encodes(
        order in order(),
        changes in vec(any::<(Index, u8)>(), 1..4),
        cut in any::<Index>(),
        noise in vec(any::<u8>(), 0..200),
    ) {
        let (schema, limits) = (Schema::of::<Order>().unwrap(), Limits::default());
        let reader = Reader::<Order>::new(&schema).unwrap();
        let mut datum = write(&order);
        prop_assert!(reader.read(&datum[..cut.index(datum.len())], &limits).is_err());
        for (at, byte) in changes {
            *at.get_mut(&mut datum) = byte;
        }
        for datum in [datum, noise] {
            if let Ok(order) = reader.read(&datum, &limits) {
                write(&order);
            }
        }
    }

    #[test]
    fn damaged_schemas_are_refused_or_stay_the_same_when_written_out(
        order in order(),
        changes in vec((any::<Index>(), replacement()), 1..3),
    ) {
        let mut json = json_of::<Order>();
        for (at, value) in changes {
            let mut found = Vec::new();
            places(&json, String::new(), &mut found);
            *json.pointer_mut(at.get(&found).as_str()).unwrap() = value;
        }
        if let Ok(schema) = parse(&json.to_string()) {
            let again = parse(schema.json()).unwrap();
            prop_assert_eq!(again.json(), schema.json());
            if let Err(error) = read::<Order>(&json, &write(&order)) {
                prop_assert!(!error.to_string().contains("plan"), "{error}");
            }
        }
    }

    #[test]
    fn random_text_is_not_a_reason_to_panic(text in r#"([\[\]{}:,"\\$é]|"type"|"int"){0,20}"#) {
        drop(parse(&text));
    }
}
