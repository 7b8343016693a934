//! Records that must not be read, and what is said about each.

use esp_core::Reason;
use serde_json::Value;

use super::desk::*;
use crate::contracts::*;
use crate::log::deliver;
use crate::records::{RecordExt, bare};
use crate::sqlite::store::world::{World, journal_deposit};

#[tokio::test]
async fn a_record_with_no_value_or_no_headers_is_a_dead_letter_and_the_next_is_handled() {
    let world = World::new().await;
    let good = world.sealed([deposited("a", 1)]).await.remove(0);
    let headless = bare(good.topic(), good.value().unwrap());
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();

    let cases = [
        (good.with_value(None), Reason::NoData),
        (good.with_value(Some(b"")), Reason::BadData),
        (headless.with_value(None), Reason::NotACloudEvent),
        (headless, Reason::NotACloudEvent),
    ];
    for (record, _) in &cases {
        deliver(&consumer, [record.clone()]).await;
    }
    deliver(&consumer, [good]).await;

    assert_eq!(world.reasons("c").await, cases.map(|case| case.1));
    assert_eq!(world.journal().await, ["a 1"]);
}

#[tokio::test]
async fn two_values_for_any_attribute_are_refused() {
    let desk = Desk::new().await;
    let record = desk.dressed(deposited("a", 1)).await;
    let json = Value::Object(members(&record)).to_string();
    for (header, _) in headers(&record) {
        let Some(name) = attribute_of(header) else {
            continue;
        };
        let mut conflicts = vec![
            record.plus(header.as_bytes(), Some(b"other")),
            structured(&record, &format!(r#"{{"{name}":"other",{}"#, &json[1..])),
        ];
        if header != "content-type" {
            conflicts.push(as_structured(&record).with(header, "other"));
        }
        for conflict in conflicts {
            let refusal = desk.refusal::<Deposited>(&conflict).await;
            assert_says(
                &refusal,
                Reason::BadAttribute,
                &format!("{name:?} has two different values"),
            );
        }
    }
}

#[tokio::test]
async fn a_key_subject_and_data_that_disagree_are_refused() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    let keyed = |key: Option<&'static str>| record.rebuilt(|parts| parts.key = key.map(Into::into));
    for (record, words) in [
        (keyed(Some("b")), "its key is not its subject"),
        (keyed(Some("A")), "its key is not its subject"),
        (keyed(None), "its key is not its subject"),
        (
            keyed(Some("b")).with("ce_subject", "b"),
            "its data is about another subject",
        ),
    ] {
        assert_says(
            &desk.refusal::<Deposited>(&record).await,
            Reason::WrongSubject,
            words,
        );
    }
}

#[tokio::test]
async fn each_required_attribute_is_named_when_it_is_missing() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    let required = "specversion id source subject time espclass espversion espauthority espactor recordedtime dataclassification";
    for name in required.split(' ') {
        let refusal = desk
            .refusal::<Deposited>(&record.without(&format!("ce_{name}")))
            .await;
        assert_says(
            &refusal,
            Reason::BadAttribute,
            &format!("`{name}` is missing"),
        );
    }
    let refusal = desk.refusal::<Deposited>(&record.without("ce_type")).await;
    assert_says(&refusal, Reason::NotACloudEvent, "`ce_type`");
}

#[tokio::test]
async fn a_malformed_attribute_is_named() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    let cases: &[(&str, &[u8])] = &[
        ("specversion", b"0.3"),
        ("id", b""),
        ("id", b"a\nb"),
        ("id", b"\xff"),
        ("id", &[b'x'; 1025]),
        ("time", b"2024-02-29T12:00:00"),
        ("recordedtime", b"2023-02-29T12:00:00Z"),
        ("expirytime", b"1709208000"),
        ("espclass", b"command"),
        ("espversion", b"1"),
        ("espversion", b"+1.0"),
        ("espversion", b"1.0.0"),
        ("espauthority", b"mine"),
        ("espactor", b"robot:r2"),
        ("espactor", b"human:"),
        ("dataclassification", b"secret"),
        ("espepoch", b"-1"),
        ("espepoch", b"4294967296"),
        ("espsequence", b"-1"),
        ("espsequence", b"18446744073709551616"),
        ("espevidence", b"{}"),
        ("esplineage", b"[1]"),
        ("espmajors", b"2,,1"),
    ];
    for (name, value) in cases {
        let header = format!("ce_{name}");
        let record = record.without(&header).plus(header.as_bytes(), Some(value));
        let refusal = desk.refusal::<Deposited>(&record).await;
        assert_says(&refusal, Reason::BadAttribute, &format!("`{name}`"));
    }
}

#[tokio::test]
async fn a_value_that_is_not_what_its_headers_say_is_refused() {
    use Reason::*;
    let desk = Desk::new().await;
    let good = desk.record(deposited("a", 1)).await;
    let value = good.value().unwrap();
    let changed = |name: &str, value: Value| {
        let mut members = members(&good);
        members.insert(name.into(), value);
        structured(&good, &Value::Object(members).to_string())
    };
    for (record, reason, words) in [
        (
            good.with("content-type", "application/json"),
            BadAttribute,
            "its product is in Avro",
        ),
        (
            good.with_value(Some(b"\x02\0\0\0\x01")),
            BadData,
            "does not start with a schema id",
        ),
        (
            good.with_value(Some(&value[..4])),
            BadData,
            "does not start with a schema id",
        ),
        (
            good.with_value(Some(&value[..value.len() - 1])),
            BadData,
            "field `memo`",
        ),
        (
            good.with_value(Some(&[value, b"\0"].concat())),
            BadData,
            "trailing bytes",
        ),
        (
            with_id_header(&good, 1, b"short"),
            BadData,
            "holds no schema id",
        ),
        (structured(&good, "[]"), NotACloudEvent, "not a JSON object"),
        (
            structured(&good, "{} {}"),
            NotACloudEvent,
            "not a JSON object",
        ),
        (
            changed("data_base64", "?".into()),
            BadAttribute,
            "not base64",
        ),
        (changed("data_base64", Value::Null), NoData, "no value"),
        (
            changed("data", 1.into()),
            BadAttribute,
            "two different values",
        ),
    ] {
        assert_says(&desk.refusal::<Deposited>(&record).await, reason, words);
    }
}
