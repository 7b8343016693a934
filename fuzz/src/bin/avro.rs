//! Schemas, resolution and datums. An input is a writer's schema, a datum and a second schema,
//! which is both a reference of the first and its reader.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use esp_avro::__private::{to_connect_json, to_json};
use esp_avro::{Limits, Reader, Schema, encode};
use esp_core::Data;
use esp_fuzz::payments::Received;
use esp_fuzz::repository::{self, Registry};
use esp_fuzz::{input, mutation};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use rust_decimal::Decimal;
use serde::de::IgnoredAny;
use serde_json::Value;
use uuid::Uuid;

/// Every kind of field. Any may be absent, so that most writers resolve against it.
#[derive(Data, Default)]
#[data(name = "com.acme.Sample", alias = "com.acme.Example")]
struct Sample {
    flag: Option<bool>,
    small: Option<u8>,
    large: Option<i64>,
    single: Option<f32>,
    double: Option<f64>,
    #[data(alias = "note", default = "none")]
    text: String,
    #[data(sensitive)]
    blob: Option<Vec<u8>>,
    digest: Option<[u8; 4]>,
    id: Option<Uuid>,
    #[data(scale = 2)]
    amount: Option<Decimal>,
    at: Option<DateTime<Utc>>,
    local: Option<NaiveDateTime>,
    day: Option<NaiveDate>,
    time: Option<NaiveTime>,
    status: Option<Status>,
    shapes: Option<BTreeMap<String, Vec<Shape>>>,
    next: Option<Box<Sample>>,
}

#[derive(Data)]
#[data(name = "com.acme.Status")]
enum Status {
    #[data(default)]
    Unknown,
    Open,
}

#[derive(Data)]
#[data(name = "com.acme.Shape")]
enum Shape {
    Point,
    Line { length: i32 },
}

struct Typed<T> {
    schema: Schema,
    reader: Reader<T>,
}

static SAMPLE: LazyLock<Typed<Sample>> = LazyLock::new(Typed::new);
static RECEIVED: LazyLock<Typed<Received>> = LazyLock::new(Typed::new);

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutation::mutate(data, size, max_size, seed)
});

fuzz_target!(init: input::plant(seeds()), |input: &[u8]| {
    let [writer, datum, other] = input::parts(input);
    let [writer, other] = [writer, other].map(String::from_utf8_lossy);
    let Some(writer) = parse(&writer, &[]).or_else(|| parse(&writer, &[&other])) else {
        return;
    };
    check_schema(&writer);
    if let Some(reader) = parse(&other, &[]) {
        drop((reader.mismatches(&writer), reader.counterparts(&writer)));
    }
    check_json(&writer, datum);
    match writer.name() {
        Some("com.acme.Sample" | "com.acme.Example") => SAMPLE.check(&writer, datum),
        _ => RECEIVED.check(&writer, datum),
    }
});

fn parse(text: &str, references: &[&str]) -> Option<Schema> {
    Schema::parse(text, references, &Limits::default()).ok()
}

/// What is registered is what a consumer gets back.
fn check_schema(schema: &Schema) {
    let text = schema.json();
    let again = Schema::parse(text, &[], &Limits::default()).expect(text);
    assert_eq!(again.json(), text);
    assert_eq!(again.fingerprint(), schema.fingerprint());
    assert_eq!(again.mismatches(schema), [], "it cannot read itself");
}

fn check_json(writer: &Schema, datum: &[u8]) {
    let limits = Limits::default();
    let forms = [
        to_json(writer, datum, &limits, true),
        to_json(writer, datum, &limits, false),
        to_connect_json(writer, datum, &limits),
    ];
    for text in forms.iter().flatten() {
        serde_json::from_str::<IgnoredAny>(text).expect(text);
    }
    let [whole, masked, connect] = forms.map(|it| it.map_or_else(|it| it.is_too_large(), |_| true));
    assert_eq!(whole, connect);
    assert!(masked || !whole, "masking made a datum unreadable");
}

impl<T: Data> Typed<T> {
    fn new() -> Self {
        let schema = Schema::of::<T>().unwrap();
        let reader = Reader::new(&schema).unwrap();
        Self { schema, reader }
    }

    fn check(&self, writer: &Schema, datum: &[u8]) {
        let Ok(reader) = Reader::<T>::new(writer) else {
            let mismatches = self.schema.mismatches(writer);
            return assert_ne!(mismatches, [], "a compatible schema does not resolve");
        };
        if let Ok(value) = reader.read(datum, &Limits::default()) {
            let written = encoded(&value);
            let again = self.reader.read(&written, &Limits::default()).unwrap();
            assert_eq!(encoded(&again), written);
        }
    }
}

fn encoded<T: Data>(value: &T) -> Vec<u8> {
    let mut datum = Vec::new();
    encode(value, &mut datum, usize::MAX, &Limits::default()).unwrap();
    datum
}

fn seeds() -> Vec<Vec<u8>> {
    let own = SAMPLE.schema.json().as_bytes();
    let mut seeds = vec![input::join(&[own, &encoded(&sample())])];
    // One field at a time, so that a change to its type leaves a datum that still fits.
    let whole: Value = serde_json::from_slice(own).unwrap();
    for field in whole["fields"].as_array().unwrap() {
        let mut schema = whole.clone();
        schema["fields"] = vec![field.clone()].into();
        let schema = schema.to_string().into_bytes();
        seeds.push(input::join(&[&schema, b"\x02\x02\x01", &schema]));
    }
    let registry = Registry::load();
    for (record, _) in repository::records() {
        if let Some([0, 0, 0, 0, id, datum @ ..]) = record.value()
            && let Some(schema) = registry.0.get(&u32::from(*id))
        {
            seeds.push(input::join(&[schema.json().as_bytes(), datum]));
        }
    }
    let mut schemas: Vec<Value> = repository::json("tests/vectors/fingerprints.json");
    schemas.iter_mut().for_each(|it| *it = it["schema"].take());
    schemas.push(repository::json(
        "esp-catalog/tests/catalog/render/ledger.avsc",
    ));
    for schema in schemas.iter().map(Value::to_string) {
        seeds.push(input::join(&[schema.as_bytes(), b"\0", schema.as_bytes()]));
    }
    seeds
}

fn sample() -> Sample {
    let at = DateTime::from_timestamp(1_778_665_752, 0).unwrap();
    let shapes = vec![Shape::Point, Shape::Line { length: 3 }];
    Sample {
        flag: Some(true),
        small: Some(7),
        large: Some(i64::MIN),
        single: Some(0.5),
        double: Some(0.1),
        text: "żółć".into(),
        blob: Some(vec![1, 2]),
        digest: Some([1, 2, 3, 4]),
        id: Some(Uuid::max()),
        amount: Some(Decimal::new(-123_450, 2)),
        at: Some(at),
        local: Some(at.naive_utc()),
        day: Some(at.date_naive()),
        time: Some(at.time()),
        status: Some(Status::Open),
        shapes: Some([("a".into(), shapes)].into()),
        next: Some(Box::default()),
    }
}
