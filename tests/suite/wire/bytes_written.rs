//! What a client in another language sees. A change here is a change of the wire format.

use esp_core::{Actor, Event, EventRef, Revision};
use uuid::Uuid;

use super::desk::*;
use crate::contracts::*;
use crate::records::RecordExt;

/// The output of `sha256sum` for the canonical form in `docs/reference/data-types.md`.
const SCHEMA: &str =
    "urn:esp:schema:sha256:e77ec463b58f14781d99401bed7cc2b517226c40ee6b54492bad88820fbc52f3";

#[tokio::test]
async fn a_fully_dressed_event_has_exactly_these_headers_and_bytes() {
    let desk = Desk::new().await;
    let event = Deposited {
        memo: "é".into(),
        ..deposited("a-1", 150)
    };
    let record = desk.dressed(event).await;

    let id = record.header("ce_id").unwrap();
    let recorded = record.header("ce_recordedtime").unwrap();
    let evidence =
        r#"[{"source":"urn:bank","id":"line-9"},{"uri":"urn:doc:7","digest":"sha256:00ff"}]"#;
    assert_eq!(
        headers(&record),
        [
            ("ce_specversion", "1.0"),
            ("ce_id", id),
            ("ce_source", "urn:esp:accounts:movements"),
            ("ce_type", "test.deposited"),
            ("ce_subject", "a-1"),
            ("ce_time", "2024-02-29T12:00:00.250000Z"),
            ("content-type", "application/avro"),
            ("ce_dataschema", SCHEMA),
            ("ce_espclass", "state-change"),
            ("ce_espversion", "1.0"),
            ("ce_espauthority", "authoritative"),
            ("ce_espactor", "human:staff:clerk"),
            ("ce_recordedtime", recorded),
            ("ce_dataclassification", "confidential"),
            ("ce_correlationid", "flow-1"),
            ("ce_causationid", "cause-1"),
            ("ce_traceparent", TRACEPARENT),
            ("ce_tracestate", "acme=1"),
            ("ce_esporigin", "prod"),
            ("ce_expirytime", "2024-03-01T00:00:00.000000Z"),
            ("ce_espsequence", "18446744073709551615"),
            ("ce_espepoch", "4294967295"),
            ("ce_espevidence", evidence),
            ("ce_tenant", "zürich"),
            ("traceparent", TRACEPARENT),
            ("tracestate", "acme=1"),
        ]
    );
    let uuid = Uuid::parse_str(id).unwrap();
    assert_eq!((uuid.get_version_num(), uuid.to_string()), (7, id.into()));
    assert_eq!(
        recorded.replace(|c: char| c.is_ascii_digit(), "0"),
        "0000-00-00T00:00:00.000000Z"
    );
    assert_eq!(
        (record.topic(), record.key().unwrap()),
        ("movements", &b"a-1"[..])
    );
    assert_eq!(
        record.value().unwrap(),
        b"\0\0\0\0\x01\x06a-1\xac\x02\x04\xc3\xa9"
    );
    assert_eq!(desk.registry.subjects(), ["movements-test.deposited-v1"]);
}

#[tokio::test]
async fn a_plain_json_event_has_only_the_required_headers_and_no_framing() {
    let deployment = esp_core::Deployment::new();
    let record = crate::log::record_of(draft(&deployment, scored("a", 0.5)).await).await;

    let id = record.header("ce_id").unwrap();
    let now = record.header("ce_time").unwrap();
    assert_eq!(
        headers(&record),
        [
            ("ce_specversion", "1.0"),
            ("ce_id", id),
            ("ce_source", "urn:esp:accounts:signals"),
            ("ce_type", "test.scored"),
            ("ce_subject", "a"),
            ("ce_time", now),
            ("content-type", "application/json"),
            ("ce_espclass", "observation"),
            ("ce_espversion", "1.0"),
            ("ce_espauthority", "authoritative"),
            ("ce_espactor", "service:accounts"),
            ("ce_recordedtime", now),
            ("ce_dataclassification", "internal"),
        ]
    );
    assert_eq!(record.value().unwrap(), br#"{"account":"a","score":0.5}"#);
}

#[tokio::test]
async fn a_revision_names_the_type_and_takes_the_subject_of_its_original() {
    /// A deposit was wrong.
    #[derive(Event)]
    #[event(product = Movements, class = Revision, name = "test.deposit-revised", version = "1.0")]
    struct DepositRevised(Revision<Deposited>);

    let desk = Desk::new().await;
    let original = EventRef::new("urn:esp:accounts:movements", "1");
    let revision = Revision::correct(original, deposited("a", 2), "typo", &Actor::human("clerk"));
    let record = desk.record(DepositRevised(revision.clone())).await;

    assert_eq!(record.header("ce_espclass"), Some("revision"));
    assert_eq!(record.header("ce_esprevises"), Some("test.deposited"));
    assert_eq!(record.key().unwrap(), b"a");
    let read = desk.open::<DepositRevised>(&record).await.unwrap();
    assert_eq!(read.data().0, revision);
    assert_eq!(read.metadata().revises(), Some("test.deposited"));
}
