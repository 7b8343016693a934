//! What a topic's records show.

use esp_catalog::cluster::{Sample, recent};
use esp_catalog::{Catalog, Finding, Severity};
use esp_core::transport::{Headers, Position, Record};
use serde_json::json;

use super::{ORDERS, REPLICA, billing_with, mirrored, orders_with, rules, topology};
use crate::shop::{billing, edited, orders};

const SOURCE: &str = "urn:esp:order-management:orders.lifecycle";
const ENVELOPE: &str = r#"{"before":null,"after":{"iban":"SECRET"},"source":{},"op":"c"}"#;

fn record(headers: &[(&str, &str)], value: &str) -> Record {
    let mut all = Headers::new();
    for (name, value) in headers {
        all.push(name, Some(value.as_bytes()));
    }
    Record::new(
        "topic",
        Some("SECRET".into()),
        all,
        Some(value.to_owned().into()),
    )
}

/// An event as the owner of `orders()` writes it, but for `changes`.
fn placed(changes: &[(&'static str, &'static str)]) -> Record {
    let mut headers = vec![
        ("ce_specversion", "1.0"),
        ("ce_source", SOURCE),
        ("ce_type", "com.acme.order.placed"),
        ("ce_subject", "SECRET"),
        ("ce_espversion", "1.0"),
        ("ce_espclass", "state-change"),
        ("ce_espauthority", "authoritative"),
    ];
    headers.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    record(&[&headers, changes].concat(), "SECRET")
}

/// Every test also shows that no key or data reaches a finding.
fn sampled(catalogs: &[Catalog], topic: &str, records: &[Record]) -> Vec<Finding> {
    let topology = topology(catalogs);
    let mut sample = Sample::new(&topology, topic);
    for (offset, record) in (0..).zip(records) {
        sample.add(Position::new(1, offset), record, None);
    }
    let findings = sample.findings();
    assert!(!format!("{findings:?}").contains("SECRET"), "{findings:?}");
    findings
}

#[track_caller]
fn assert_foreign(catalog: Catalog, record: Record, evidence: &str) {
    let findings = sampled(&[catalog], ORDERS, &[record]);
    assert_eq!(rules(&findings), [("foreign-writer", Severity::Error)]);
    assert!(
        findings[0].evidence[0].contains(evidence),
        "{}",
        findings[0]
    );
}

#[test]
fn the_owners_events_pass_in_any_minor_in_a_retired_major_and_through_an_outbox_router() {
    let records = [
        placed(&[]),
        placed(&[("ce_espversion", "1.7")]),
        placed(&[("__debezium.context.taskId", "0")]),
    ];
    assert_eq!(sampled(&[orders()], ORDERS, &records), []);
    let next = edited(&orders(), |it| {
        it["products"][0]["events"][0]["version"] = json!("2.0")
    });
    assert_eq!(sampled(&[next], ORDERS, &records), []);
}

#[test]
fn a_record_that_its_topics_owner_does_not_declare_is_a_foreign_writers() {
    let two_sources = [
        ("ce_source", SOURCE),
        ("ce_source", "other"),
        ("ce_specversion", "1.0"),
    ];
    for (record, evidence) in [
        (record(&[], "SECRET"), "no `ce_source`"),
        (record(&two_sources, ""), "cannot be read"),
        (placed(&[("ce_source", "/crm")]), r#"`ce_source` "/crm""#),
        (
            placed(&[("ce_type", "order.hacked")]),
            r#""order.hacked", an undeclared type"#,
        ),
        (
            placed(&[("ce_espversion", "2.0")]),
            r#""2.0", which is undeclared"#,
        ),
        (
            placed(&[("ce_espclass", "proposed-action")]),
            "not state-change",
        ),
    ] {
        assert_foreign(orders(), record, evidence);
    }
}

#[test]
fn a_derived_product_whose_records_claim_authority_is_found() {
    let derived = orders_with("authority", json!("derived"));
    assert_foreign(
        derived.clone(),
        placed(&[]),
        r#""authoritative", not derived"#,
    );
    let label = ("ce_espauthority", "derived");
    assert_foreign(derived.clone(), placed(&[label]), "with no lineage");
    let traced = placed(&[label, ("ce_esplineage", r#"[{"source":"/web","id":"1"}]"#)]);
    assert_eq!(sampled(&[derived], ORDERS, &[traced]), []);
}

#[test]
fn only_a_translated_product_holds_translations_and_its_owner_may_also_publish_directly() {
    let translated = orders_with("authority", json!("translated"));
    let labelled = |standing| placed(&[("ce_espauthority", standing)]);
    assert_foreign(orders(), labelled("translated"), "not authoritative");
    assert_foreign(
        translated.clone(),
        labelled("derived"),
        "not translated or authoritative",
    );
    let records = ["translated", "authoritative"].map(labelled);
    assert_eq!(sampled(&[translated], ORDERS, &records), []);
}

#[test]
fn a_listed_replica_is_held_to_its_products_terms_and_an_unlisted_one_holds_orphans() {
    let topology = mirrored(&[orders()]);
    let mut sample = Sample::new(&topology, REPLICA);
    sample.add(Position::new(0, 0), &placed(&[]), None);
    assert_eq!(sample.findings(), []);
    sample.add(Position::new(0, 1), &record(&[], ""), None);
    assert_eq!(
        rules(&sample.findings()),
        [("foreign-writer", Severity::Error)]
    );

    let unlisted = sampled(&[orders()], REPLICA, &[placed(&[])]);
    assert_eq!(rules(&unlisted), [("orphan-events", Severity::Error)]);
}

#[test]
fn a_signed_product_and_any_proposal_need_a_signature() {
    let signed = orders_with("signed", json!(true));
    assert_foreign(signed.clone(), placed(&[]), "no signature");
    assert_eq!(
        sampled(&[signed], ORDERS, &[placed(&[("ce_dssematerial", "e30=")])]),
        []
    );

    let class = "proposed-action";
    let proposals = edited(&orders(), |it| {
        it["products"][0]["events"][0]["class"] = json!(class)
    });
    assert_foreign(proposals, placed(&[("ce_espclass", class)]), "no signature");
}

#[test]
fn events_on_a_topic_with_no_product_are_orphans() {
    let event = r#"{"specversion":"1.0","id":"1","type":"t","source":"/crm","data":"SECRET"}"#;
    let structured = record(&[("content-type", "application/cloudevents+json")], event);
    let findings = sampled(
        &[orders()],
        "crm",
        &[structured.clone(), record(&[], ""), structured],
    );
    assert_eq!(rules(&findings), [("orphan-events", Severity::Error)]);
    assert_eq!(
        findings[0].evidence,
        [r#""/crm": 2 of 3 records, as at partition 1 offset 2"#]
    );
}

#[test]
fn a_topic_that_many_sources_share_is_found_with_bounded_evidence() {
    let from = |n| {
        record(
            &[("ce_specversion", "1.0"), ("ce_source", &format!("/{n}"))],
            "",
        )
    };
    let records: Vec<_> = (0..25).chain([24]).map(from).collect();
    let findings = sampled(&[orders()], "bus", &records);
    let shared = findings
        .iter()
        .find(|it| it.rule == "shared-topic")
        .unwrap();
    assert!(shared.message.starts_with("25 sources"));
    assert!(shared.evidence[0].starts_with(r#""/24": 2 of 26"#));
    assert_eq!(shared.evidence[10..], ["and 15 more"]);
}

#[test]
fn a_raw_cdc_feed_is_found_in_each_of_debeziums_forms() {
    let with_schema = format!(r#"{{"schema":{{}},"payload":{ENVELOPE}}}"#);
    let cloud_event = [("ce_specversion", "1.0"), ("ce_iodebeziumop", "c")];
    for (record, evidence) in [
        (record(&[], ENVELOPE), "envelope in JSON"),
        (record(&[], &with_schema), "envelope in JSON"),
        (
            record(&[], &format!("\0\0\0\0\u{7}{ENVELOPE}")),
            "envelope in JSON",
        ),
        (
            record(&[], r#"{"iban":"SECRET","__deleted":"false"}"#),
            "flattened",
        ),
        (
            record(&[("__debezium.context.taskId", "0")], "SECRET"),
            "headers",
        ),
        (record(&cloud_event, "SECRET"), "as a CloudEvent"),
    ] {
        let findings = sampled(&[orders()], "db.accounts", &[record]);
        assert_eq!(rules(&findings), [("raw-cdc", Severity::Error)]);
        assert!(
            findings[0].evidence[0].contains(evidence),
            "{}",
            findings[0]
        );
    }
    let lookalike = record(&[], r#"{"op":"add","before":1,"after":2}"#);
    assert_eq!(sampled(&[orders()], "sums", &[lookalike]), []);
}

#[test]
fn a_cdc_feed_is_only_noted_while_one_context_keeps_it_to_itself() {
    let translator = billing_with("foreign_topics", json!(["db"]));
    let second = edited(&translator, |json| {
        json["context"]["name"] = json!("risk");
        json["products"] = json!([]);
    });
    for (catalogs, severity) in [
        (vec![translator.clone()], Severity::Note),
        (vec![translator, second], Severity::Error),
        (vec![billing()], Severity::Error),
    ] {
        let findings = sampled(&catalogs, "db", &[record(&[], ENVELOPE)]);
        assert_eq!(rules(&findings), [("raw-cdc", severity)]);
    }
}

#[test]
fn a_budget_is_shared_among_the_ends_of_all_partitions() {
    let held = vec![(0, 0..1000), (1, 7..7), (2, 5..9), (3, 100..600)];
    assert_eq!(
        recent(held.clone(), 100),
        [(2, 5..9), (3, 552..600), (0, 952..1000)]
    );
    assert_eq!(recent(held, 1), [(2, 7..9), (3, 598..600), (0, 998..1000)]);
}
