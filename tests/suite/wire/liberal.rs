//! Other spellings of a good record, each of which must be read.

use esp_core::__private::Unopened;
use esp_core::Event;
use esp_core::transport::Record;
use serde_json::Value;

use super::desk::*;
use crate::contracts::*;
use crate::log::deliver;
use crate::records::RecordExt;
use crate::sqlite::store::world::{World, journal_deposit};

async fn assert_same<E: Event + PartialEq + std::fmt::Debug>(
    desk: &Desk,
    plain: &Record,
    odd: &Record,
) {
    let plain = desk.open::<E>(plain).await.unwrap();
    let odd = desk.open::<E>(odd).await.unwrap();
    assert_eq!(
        (odd.metadata(), odd.data()),
        (plain.metadata(), plain.data())
    );
}

#[tokio::test]
async fn an_event_with_null_foreign_or_non_utf8_headers_is_handled() {
    let world = World::new().await;
    let odd: [(&[u8], Option<&[u8]>); 8] = [
        (b"retries", None),
        (b"ce_id", None),
        (b"content-type", None),
        (b"__value_schema_id", None),
        (b"\xff\xfe", Some(b"x")),
        (b"ce_\xff", Some(b"x")),
        (b"ce_blob", Some(b"\xff")),
        (b"", Some(b"")),
    ];
    let records = world.sealed((0..8).map(|n| deposited("a", n))).await;
    let records = (records.iter().zip(odd)).map(|(record, (name, value))| record.plus(name, value));
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();

    deliver(&consumer, records).await;

    assert_eq!(world.reasons("c").await, []);
    assert_eq!(
        world.journal().await,
        Vec::from_iter((0..8).map(|n| format!("a {n}")))
    );
}

#[tokio::test]
async fn the_structured_mode_gives_the_same_event() {
    let desk = Desk::new().await;
    let avro = desk.dressed(deposited("a", 1)).await;
    assert_same::<Deposited>(&desk, &avro, &as_structured(&avro)).await;

    let json = desk.dressed(scored("a", 0.5)).await;
    let with_charset = as_structured(&json).with(
        "content-type",
        "Application/CloudEvents+JSON; charset=UTF-8",
    );
    assert_same::<Scored>(&desk, &json, &with_charset).await;

    let mut sparse = members(&json);
    sparse.remove("datacontenttype");
    sparse.insert("dataschema".into(), Value::Null);
    let sparse = structured(&json, &format!("{:#}", Value::Object(sparse)));
    assert_same::<Scored>(&desk, &json, &sparse).await;
}

#[tokio::test]
async fn any_rfc_3339_spelling_of_a_time_is_read() {
    let desk = Desk::new().await;
    let record = desk.dressed(scored("a", 0.5)).await;
    for spelling in [
        "2024-02-29T12:00:00.25Z",
        "2024-02-29t12:00:00.25z",
        "2024-02-29 12:00:00.25Z",
        "2024-02-29T12:00:00.250000000000Z",
        "2024-02-29T12:00:00.25-00:00",
        "2024-03-01T01:45:00.25+13:45",
    ] {
        assert_same::<Scored>(&desk, &record, &record.with("ce_time", spelling)).await;
    }
    let leap = "2016-12-31T23:59:60Z";
    let event = desk.open::<Scored>(&record.with("ce_time", leap)).await;
    assert_eq!(event.unwrap().metadata().occurred_at(), time(leap));
}

#[tokio::test]
async fn a_media_type_may_have_parameters_or_any_case_or_be_absent() {
    let desk = Desk::new().await;
    let json = desk.record(scored("a", 0.5)).await;
    for spelling in [
        "APPLICATION/JSON",
        "application/json ; charset=utf-8",
        "text/json",
        "application/vnd.acme+json",
    ] {
        assert_same::<Scored>(&desk, &json, &json.with("content-type", spelling)).await;
    }
    let avro = desk.record(deposited("a", 1)).await;
    let absent = avro.without("content-type");
    assert_same::<Deposited>(&desk, &avro, &absent).await;
    assert_same::<Deposited>(
        &desk,
        &avro,
        &absent.with("Content-Type", "Application/Avro;v=1"),
    )
    .await;
}

#[tokio::test]
async fn a_schema_id_may_come_in_a_header() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    let moved = with_id_header(&record, 0, &schema_id(&record).to_be_bytes());
    assert_same::<Deposited>(&desk, &record, &moved).await;
}

#[tokio::test]
async fn a_dataschema_that_is_absent_or_not_ours_is_not_checked() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    for odd in [
        record.without("ce_dataschema"),
        record.with("ce_dataschema", "urn:acme:deposit"),
    ] {
        assert_same::<Deposited>(&desk, &record, &odd).await;
    }
}

#[tokio::test]
async fn json_may_follow_a_schema_id_or_a_byte_order_mark() {
    let desk = Desk::new().await;
    let record = desk.record(scored("a", 0.5)).await;
    for prefix in [&b"\0\0\0\0\x07"[..], b"\xEF\xBB\xBF"] {
        let value = [prefix, record.value().unwrap()].concat();
        assert_same::<Scored>(&desk, &record, &record.with_value(Some(&value))).await;
    }
}

#[tokio::test]
async fn headers_may_come_in_any_order_and_twice_with_one_value() {
    let desk = Desk::new().await;
    let record = desk.dressed(deposited("a", 1)).await;
    let mut twice: Vec<_> = record
        .headers()
        .iter()
        .chain(record.headers().iter())
        .collect();
    fastrand::Rng::with_seed(2).shuffle(&mut twice);
    let shuffled = record.rebuilt(|parts| parts.headers = twice.into_iter().collect());
    assert_same::<Deposited>(&desk, &record, &shuffled).await;
}

#[tokio::test]
async fn a_broken_trace_is_dropped_and_the_event_is_read() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    for broken in [&b""[..], b"00-\n", b"\xff"] {
        for header in [&b"ce_traceparent"[..], b"ce_tracestate"] {
            assert_same::<Deposited>(&desk, &record, &record.plus(header, Some(broken))).await;
        }
    }
}

#[tokio::test]
async fn unknown_extensions_are_kept_in_either_mode() {
    let desk = Desk::new().await;
    let record = (desk.record(deposited("a", 1)).await)
        .with("ce_region", "north")
        .with("ce_espfuture", "1")
        .with("region", "not an attribute");
    let kept = [
        ("espfuture".into(), "1".into()),
        ("region".into(), "north".into()),
    ];
    for record in [as_structured(&record), record] {
        let event = desk.open::<Deposited>(&record).await.unwrap();
        assert_eq!(event.metadata().extensions(), &kept.clone().into());
    }
}

#[tokio::test]
async fn a_type_that_nobody_subscribed_to_is_skipped_unread() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    let other = record
        .with("ce_type", "test.new")
        .without("ce_espclass")
        .with_value(None);
    let outcome = desk.open::<Deposited>(&other).await;
    assert!(matches!(outcome, Err(Unopened::Skipped)), "{outcome:?}");
}
