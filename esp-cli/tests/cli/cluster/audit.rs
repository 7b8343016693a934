//! Auditing real Kafka.

use esp_core::registry::{Compatibility, Registration, Schema, SchemaLimits, SchemaRegistry};
use esp_core::transport::Record;
use serde_json::{Value, json};

use super::site::{ORDERS, Site};
use crate::run::ends;
use crate::shop::{billing, edited, orders};

async fn provisioned() -> Site {
    let site = Site::new(&[orders()]).await;
    ends(0, &mut site.esp(&["provision", "--apply"]));
    site
}

/// Each finding as `rule topic`, and the whole report.
#[track_caller]
fn audit(code: i32, site: &Site, args: &[&str]) -> (Vec<String>, Value) {
    let ended = ends(code, site.esp(&["audit", "--json"]).args(args));
    assert!(!ended.stdout.contains("SECRET") && !ended.stderr.contains("SECRET"));
    let report = ended.json();
    let title = |finding: &Value| {
        let [rule, subject] = ["rule", "subject"].map(|key| finding[key].as_str().unwrap());
        format!("{rule} {}", subject.replace(&site.prefix, ""))
    };
    (
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(title)
            .collect(),
        report,
    )
}

fn event(site: &Site, topic: &str, source: &str) -> Record {
    site.record(
        topic,
        &[("ce_specversion", "1.0"), ("ce_source", source)],
        b"SECRET",
    )
}

/// A row of an Avro feed, under a schema that the registry has.
async fn avro_change(site: &Site, topic: &str) -> Record {
    let field = |name| json!({"name": name, "type": "string"});
    let fields = ["before", "after", "source", "op"].map(field);
    let text = json!({"type": "record", "name": "Envelope", "fields": fields}).to_string();
    let (schema, name) = (
        Schema::parse(&text, &[], &SchemaLimits::default()),
        site.topic(topic),
    );
    let schema = schema.unwrap();
    let registration = Registration::new(&name, "row", 1, &schema, Compatibility::Backward);
    let id = site.stack.registry().register(&registration).await.unwrap();
    site.record(
        topic,
        &[],
        &[&[0][..], &id.to_be_bytes(), b"\0\x0cSECRET\0\x02c"].concat(),
    )
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn the_owners_events_pass_and_a_foreign_writers_record_is_pointed_at() {
    let site = provisioned().await;
    let order = site.order(site.stack.registry()).await.unwrap();
    site.write(&[order.clone(), order]).await;
    let clean = ends(0, &mut site.esp(&["audit"])).stdout;
    assert_eq!(
        clean,
        "Topics: 1. Records sampled: 2. Errors: 0. Notes: 0.\n"
    );

    site.write(&[site.record(ORDERS, &[], b"SECRET")]).await;
    let (found, report) = audit(1, &site, &[]);
    assert_eq!(found, ["foreign-writer orders.lifecycle"]);
    let (last, _) = site.stack.records(&site.topic(ORDERS)).await.unwrap()[2];
    let place = format!("partition {} offset {}", last.partition(), last.offset());
    let evidence = format!("no `ce_source`: 1 of 3 records, as at {place}");
    assert_eq!(report["findings"][0]["evidence"], json!([evidence]));
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_mirrored_topic_passes_once_it_is_listed_as_a_replica() {
    let site = provisioned().await;
    let order = site.order(site.stack.registry()).await.unwrap();
    let (name, key, value) = (site.topic("eu.orders"), order.key(), order.value());
    let [key, value] = [key, value].map(|part| part.map(|bytes| bytes.to_vec().into()));
    site.write(&[Record::new(
        name.as_str(),
        key,
        order.headers().clone(),
        value,
    )])
    .await;
    let (found, _) = audit(1, &site, &[]);
    assert_eq!(
        found,
        ["unmanaged-topic eu.orders", "orphan-events eu.orders"]
    );

    let (_, report) = audit(0, &site, &[&format!("--replica={ORDERS}={name}")]);
    assert_eq!(
        (&report["findings"], &report["sampled"][&name]),
        (&json!([]), &json!(1))
    );
    let slip = ends(2, &mut site.esp(&["audit", "--replica=order=eu.orders"])).stderr;
    assert!(
        slip.contains(r#"--replica: no catalog declares "order""#),
        "{slip}"
    );
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn unmanaged_missing_and_drifted_topics_are_found() {
    let site = Site::new(&[orders(), billing()]).await;
    for topic in [ORDERS, "project-x", "connect-offsets"] {
        site.stack
            .create_topic(&site.topic(topic), 3)
            .await
            .unwrap();
    }
    let (mut found, report) = audit(1, &site, &["--ignore=*.connect-*"]);
    found.retain(|title| !title.starts_with("missing-schema"));
    let expected = [
        "missing-topic billing.revenue",
        "drifted-setting orders.lifecycle",
        "unmanaged-topic project-x",
    ];
    assert_eq!(found, expected);
    let drift = "retention.ms is 604800000, and the catalog needs 2592000000";
    assert!(report.to_string().contains(drift), "{report}");
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn raw_cdc_feeds_are_found_in_json_and_through_the_registry() {
    let site = provisioned().await;
    let change = br#"{"before":null,"after":{"iban":"SECRET"},"source":{},"op":"c"}"#;
    let not_avro = site.record("blobs", &[], b"\0\x7f\xff\xff\xffSECRET");
    let avro = avro_change(&site, "db.avro").await;
    site.write(&[not_avro, avro, site.record("db.json", &[], change)])
        .await;
    let (mut found, _) = audit(1, &site, &[]);
    found.retain(|title| !title.starts_with("unmanaged-topic"));
    assert_eq!(found, ["raw-cdc db.avro", "raw-cdc db.json"]);
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_bus_that_several_sources_share_is_found_within_the_sample() {
    let site = provisioned().await;
    site.write(&["/crm", "/erp", "/erp", "/erp"].map(|it| event(&site, "bus", it)))
        .await;
    let (found, _) = audit(1, &site, &[]);
    assert_eq!(
        found,
        [
            "unmanaged-topic bus",
            "orphan-events bus",
            "shared-topic bus"
        ]
    );

    let (found, report) = audit(1, &site, &["--sample=3"]);
    assert_eq!(found, ["unmanaged-topic bus", "orphan-events bus"]);
    assert_eq!(report["sampled"][site.topic("bus")], 3);
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn avro_with_no_registry_to_ask_is_reported_and_not_passed() {
    let as_json = edited(&orders(), |json| {
        json["products"][0]["format"] = json!("json")
    });
    let site = Site::new(&[as_json]).await;
    site.write(&[avro_change(&site, "db").await]).await;
    let report = ends(1, site.esp(&["audit"]).env_remove("ESP_REGISTRY_URL")).stdout;
    assert!(
        report.contains("its Avro schemas could not be checked"),
        "{report}"
    );
}
