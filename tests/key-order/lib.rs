//! Any crate in a build, such as Cedar, can have serde_json keep keys in the order of their insertion.
//! `scripts/test` runs these in both kinds of build, against the same expectations.

#![cfg(test)]

mod key_order {
    use std::collections::BTreeMap;

    use esp_avro::{JsonForm, Limits, Schema};
    use esp_catalog::Catalog;
    use esp_core::Data;
    use serde_json::{Value, json};
    use sha2::{Digest, Sha256};

    fn reversed(json: Value) -> Value {
        match json {
            Value::Object(members) => members
                .into_iter()
                .rev()
                .map(|(key, it)| (key, reversed(it)))
                .collect(),
            Value::Array(items) => items.into_iter().map(reversed).collect(),
            other => other,
        }
    }

    fn digest(json: &Value) -> String {
        hex::encode(&Sha256::digest(json.to_string())[..8])
    }

    #[test]
    #[ignore = "needs to be told the kind of build: run scripts/test"]
    fn the_build_is_of_the_kind_that_was_asked_for() {
        let is_sorted = json!({ "b": 1, "a": 2 }).to_string().starts_with(r#"{"a""#);
        let kind = if is_sorted { "sorted" } else { "preserved" };
        assert_eq!(std::env::var("ESP_TEST_KEY_ORDER").as_deref(), Ok(kind));
    }

    #[test]
    fn a_released_catalog_is_written_and_rendered_alike() {
        let released = include_str!("../fixtures/0.1/catalogs/payments.json");
        let catalog: Catalog = serde_json::from_value(reversed(released.parse().unwrap())).unwrap();
        assert_eq!(catalog.to_json(), released);
        assert_eq!(
            digest(&esp_catalog::render::asyncapi(&catalog).unwrap()),
            "a7fd0ebded80d302"
        );
    }

    #[derive(Data, Default)]
    #[data(name = "t.Inner")]
    struct Inner {
        z: i32,
        a: BTreeMap<String, i32>,
    }

    #[derive(Data)]
    #[data(name = "t.Outer")]
    struct Outer {
        #[data(default)]
        y: Inner,
        b: bool,
    }

    #[test]
    fn a_schema_has_one_text_and_one_fingerprint() {
        let schema = Schema::of::<Outer>().unwrap();
        assert!(
            schema.json().contains(r#""default":{"a":{},"z":0}"#),
            "{}",
            schema.json()
        );
        assert_eq!(hex::encode(&schema.fingerprint()[..8]), "3378bcf7c25cab81");
        let respelt = Schema::parse(
            &reversed(schema.json().parse().unwrap()).to_string(),
            &[],
            &Limits::default(),
        )
        .unwrap();
        assert_eq!(
            (respelt.json(), respelt.fingerprint()),
            (schema.json(), schema.fingerprint())
        );
    }

    #[test]
    fn a_json_form_has_one_text_and_one_schema() {
        let form = JsonForm::<Outer>::new().unwrap();
        let value = form
            .read(r#"{"b": true, "y": {"a": {"q": 1, "p": 2}, "z": 3}}"#)
            .unwrap();
        assert_eq!(
            form.write(&value).unwrap(),
            r#"{"y":{"z":3,"a":{"p":2,"q":1}},"b":true}"#
        );
        assert_eq!(digest(&form.schema()), "40beb23f31b6efb3");
    }
}
