//! Agreement with apache-avro, in the cases that it gets right.

use std::collections::BTreeMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use esp_avro::{Data, Schema};
use esp_derive::Data;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use crate::codec::{json_of, read, write};
use crate::samples::{Order, money, order, seeded};

fn their_schema<T: Data>() -> apache_avro::Schema {
    apache_avro::Schema::parse_str(Schema::of::<T>().unwrap().json()).unwrap()
}

fn their_read(writer: &apache_avro::Schema, mut datum: &[u8]) -> Value {
    let reader = GenericDatumReader::builder(writer).build().unwrap();
    let value = reader.read_value(&mut datum).unwrap();
    assert!(datum.is_empty());
    value
}

fn their_write(writer: &apache_avro::Schema, value: Value) -> Vec<u8> {
    let writer = GenericDatumWriter::builder(writer).build().unwrap();
    writer.write_value_to_vec(value).unwrap()
}

#[derive(Data, Debug, PartialEq)]
#[data(name = "Account")]
struct Account {
    #[data(default = 7)]
    count: i64,
    #[data(default = 0.5)]
    rate: f64,
    #[data(default = "none")]
    label: String,
    cap: Option<i64>,
    #[data(default)]
    history: Vec<f64>,
    #[data(default)]
    totals: BTreeMap<String, i64>,
    #[data(default = Tier::Gold)]
    tier: Tier,
}

#[derive(Data, Debug, PartialEq)]
#[data(name = "Tier")]
enum Tier {
    #[data(default)]
    Other,
    Gold,
    Silver,
}

/// A type that an earlier `Account` might have had, and a value of it.
type Typed = (serde_json::Value, Value);

fn integer() -> impl Strategy<Value = Typed> {
    prop_oneof![
        any::<i32>().prop_map(|n| (json!("int"), Value::Int(n))),
        any::<i64>().prop_map(|n| (json!("long"), Value::Long(n))),
    ]
}

fn number() -> impl Strategy<Value = Typed> {
    prop_oneof![
        integer(),
        (-1e9_f32..1e9).prop_map(|n| (json!("float"), Value::Float(n))),
        (-1e9..1e9).prop_map(|n| (json!("double"), Value::Double(n))),
    ]
}

fn text() -> impl Strategy<Value = Typed> {
    prop_oneof![
        ".{0,9}".prop_map(|text| (json!("string"), Value::String(text))),
        ".{0,9}".prop_map(|text| (json!("bytes"), Value::Bytes(text.into()))),
    ]
}

/// The type itself, or a union of it and null in either order.
fn maybe_in_union(typed: impl Strategy<Value = Typed>) -> impl Strategy<Value = Typed> {
    (typed, option::of(0..2_u32)).prop_map(|((kind, value), position)| match position {
        None => (kind, value),
        Some(0) => (json!([kind, "null"]), Value::Union(0, Box::new(value))),
        Some(_) => (json!(["null", kind]), Value::Union(1, Box::new(value))),
    })
}

fn tier() -> impl Strategy<Value = Typed> {
    let symbols = Just(vec!["Gold", "Silver", "Iron"]).prop_shuffle();
    (symbols, 0..3_u32).prop_map(|(symbols, index)| {
        let value = Value::Enum(index, symbols[index as usize].to_owned());
        let kind = json!({"type": "enum", "name": "Tier", "symbols": symbols});
        (kind, value)
    })
}

fn earlier_account() -> impl Strategy<Value = Typed> {
    let history = vec(any::<i32>().prop_map(Value::Int), 0..4).prop_map(Value::Array);
    let totals = btree_map("[a-z]", any::<i32>().prop_map(Value::Int), 0..3);
    let totals = totals.prop_map(|map| Value::Map(map.into_iter().collect()));
    let null = (json!(["long", "null"]), Value::Union(1, Value::Null.into()));
    let dropped = order().prop_map(|order| their_read(&their_schema::<Order>(), &write(&order)));
    let fields = vec![
        (Just("count"), maybe_in_union(integer()).boxed()),
        (Just("rate"), maybe_in_union(number()).boxed()),
        (Just("label"), maybe_in_union(text()).boxed()),
        (
            Just("cap"),
            prop_oneof![maybe_in_union(integer()), Just(null)].boxed(),
        ),
        (
            Just("history"),
            (Just(json!({"type": "array", "items": "int"})), history).boxed(),
        ),
        (
            Just("totals"),
            (Just(json!({"type": "map", "values": "int"})), totals).boxed(),
        ),
        (Just("tier"), tier().boxed()),
        (Just("dropped"), (Just(json_of::<Order>()), dropped).boxed()),
    ];
    let fields = fields.prop_flat_map(|fields| subsequence(fields, 0..=8).prop_shuffle());
    (fields, select(&["Account", "old.Account"])).prop_map(|(fields, name)| {
        let (kinds, values): (Vec<_>, _) = (fields.into_iter())
            .map(|(name, (kind, value))| {
                (json!({"name": name, "type": kind}), (name.into(), value))
            })
            .unzip();
        let schema = json!({"type": "record", "name": name, "fields": kinds});
        (schema, Value::Record(values))
    })
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn what_we_write_survives_their_decoder_and_encoder(order in order()) {
        let schema = their_schema::<Order>();
        let theirs = their_write(&schema, their_read(&schema, &write(&order)));
        prop_assert_eq!(read::<Order>(&json_of::<Order>(), &theirs).unwrap(), order);
    }

    #[test]
    fn they_see_the_amount_that_we_wrote(money in money()) {
        let cents = apache_avro::Decimal::new(money.amount.mantissa().to_be_bytes()).unwrap();
        let expected = Value::Record(vec![
            ("amount".into(), Value::Decimal(cents)),
            ("currency".into(), Value::String(money.currency.clone())),
        ]);
        let schema = their_schema::<crate::samples::Money>();
        prop_assert_eq!(their_read(&schema, &write(&money)), expected);
    }

    #[test]
    fn an_earlier_schema_resolves_as_they_resolve_it((writer, value) in earlier_account()) {
        let datum = their_write(&apache_avro::Schema::parse(writer.clone()).unwrap(), value.clone());
        let ours: Account = read(&writer, &datum).unwrap();
        let reader = their_schema::<Account>();
        prop_assert_eq!(their_read(&reader, &write(&ours)), value.resolve(&reader).unwrap());
    }
}
