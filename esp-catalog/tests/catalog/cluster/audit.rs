//! What a cluster's list of topics and its settings show.

use esp_catalog::cluster::{LiveSubject, LiveTopic, Scope, Topology};
use esp_catalog::{Finding, Severity};
use esp_core::Deployment;
use serde_json::json;

use super::{ORDERS, REPLICA, billing_with, live, mirrored, rules, topology};
use crate::shop::{billing, orders};

fn audit(topology: &Topology, existing: &[&str], scope: &Scope) -> Vec<Finding> {
    let existing = existing.iter().map(|name| (name.to_string(), 3)).collect();
    topology.audit_topics(&existing, scope)
}

fn unmanaged(others: &[&str], scope: &Scope) -> Vec<String> {
    let findings = audit(&topology(&[orders()]), &[&[ORDERS], others].concat(), scope);
    assert!(findings.iter().all(|it| it.rule == "unmanaged-topic"));
    findings.into_iter().map(|it| it.subject).collect()
}

#[test]
fn a_topic_that_no_catalog_owns_is_found_unless_it_is_internal() {
    let topics = [
        "__consumer_offsets",
        "_schemas",
        "kafkasql-journal",
        "__mine",
        "project-x",
    ];
    assert_eq!(
        unmanaged(&topics, &Scope::default()),
        ["__mine", "project-x"]
    );
}

#[test]
fn prefixes_and_patterns_narrow_the_search_but_never_hide_a_product() {
    let scope = Scope {
        prefixes: vec!["eu.".into(), "us.".into()],
        ignored: ["eu.a", "*.dlq", "us.*-tmp-*1", "us.x*x", "orders*"]
            .map(Into::into)
            .to_vec(),
    };
    let topics = [
        "asia.a",
        "eu.a",
        "eu.ab",
        "eu.b.dlq",
        "us.a-tmp-21",
        "us.a-tmp-12",
        "us.x",
    ];
    assert_eq!(unmanaged(&topics, &scope), ["eu.ab", "us.a-tmp-12", "us.x"]);
    assert!(topology(&[orders()]).audits(ORDERS, &scope));
    let missing = audit(&topology(&[orders()]), &[], &scope);
    assert_eq!(rules(&missing), [("missing-topic", Severity::Error)]);
}

#[test]
fn a_topic_that_a_consumer_declares_foreign_is_only_noted() {
    let topology = topology(&[billing_with("foreign_topics", json!(["bank"]))]);
    let findings = audit(
        &topology,
        &["bank", "billing.revenue", ORDERS],
        &Scope::default(),
    );
    let expected = [
        ("unmanaged-topic", Severity::Note),
        ("unmanaged-topic", Severity::Error),
    ];
    assert_eq!(rules(&findings), expected);
    let evidence = r#"the consumer "invoicing" of billing reads it as a foreign topic"#;
    assert_eq!(findings[0].evidence[1], evidence);
}

#[test]
fn a_replica_is_expected_once_it_is_listed() {
    let (both, scope) = ([ORDERS, REPLICA], Scope::default());
    let unlisted = audit(&topology(&[orders()]), &both, &scope);
    assert_eq!(rules(&unlisted), [("unmanaged-topic", Severity::Error)]);
    assert!(unlisted[0].evidence[1].ends_with("--replica orders.lifecycle=eu.orders.lifecycle"));

    let listed = mirrored(&[orders()]);
    assert_eq!(audit(&listed, &both, &scope), []);
    assert_eq!(
        rules(&audit(&listed, &[ORDERS], &scope)),
        [("missing-topic", Severity::Error)]
    );
}

#[test]
fn a_replica_may_stand_in_for_its_products_topic_and_not_for_anothers() {
    let only_mirrored = (Deployment::new().replica(ORDERS, REPLICA)).rename_topic(ORDERS, REPLICA);
    let topology = Topology::new(&[orders()], &only_mirrored).unwrap();
    assert_eq!(audit(&topology, &[REPLICA], &Scope::default()), []);

    for (declared, actual) in [(ORDERS, "billing.revenue"), ("billing.revenue", ORDERS)] {
        let deployment = Deployment::new().replica(declared, actual);
        let error = Topology::new(&[orders(), billing()], &deployment).unwrap_err();
        assert!(
            error
                .to_string()
                .contains(&format!("the topic {actual} is claimed")),
            "{error}"
        );
    }
}

#[test]
fn drift_in_either_direction_is_shown_with_both_values() {
    let topology = topology(&[orders()]);
    let drifted = live(&[("retention.ms", "-1"), ("retention.bytes", "5")]);
    let found = topology.audit_settings(
        ORDERS,
        &LiveTopic {
            partitions: 4,
            ..drifted
        },
    );
    let expected = [
        "partitions is 4, and the catalog needs 3",
        "retention.bytes is 5, and the catalog needs -1",
        "retention.ms is -1, and the catalog needs 2592000000",
    ];
    assert_eq!(found.unwrap().evidence, expected);

    let inherited = LiveTopic {
        overridden: [].into(),
        ..live(&[])
    };
    assert_eq!(topology.audit_settings(ORDERS, &inherited), None);
}

#[test]
fn a_weakened_subject_is_drift_and_an_unregistered_schema_is_noted() {
    let topology = topology(&[orders()]);
    let audit = |level_suffices, has_schema| {
        let subject = LiveSubject {
            name: "s".into(),
            level: None,
            level_suffices,
            has_schema,
        };
        let found = subject.audit(&topology.schemas().next().unwrap());
        found.map(|it| (it.rule, it.severity))
    };
    assert_eq!(audit(true, true), None);
    assert_eq!(
        audit(false, true),
        Some(("drifted-setting", Severity::Error))
    );
    assert_eq!(
        audit(false, false),
        Some(("missing-schema", Severity::Note))
    );
}
