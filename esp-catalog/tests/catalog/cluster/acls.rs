//! Who gets which ACL, and how that is written.

use std::process::Command;

use esp_catalog::cluster::{Acls, Principals, Strimzi};
use esp_catalog::{Catalog, Severity};
use serde_json::{Value, json};

use super::{ORDERS, REPLICA, billing_with, mirrored, orders_with, rules, topology};
use crate::shop::{archive, billing, edited, executor, orders};

const STRIMZI: Strimzi<'_> = Strimzi {
    cluster: "main",
    authentication: Some("tls"),
    replicas: Some(3),
};

fn acls_under(template: &str, catalogs: &[Catalog]) -> Acls {
    Acls::new(&topology(catalogs), &template.parse().unwrap())
}

fn acls(catalogs: &[Catalog]) -> Acls {
    acls_under("User:{service}", catalogs)
}

fn grants(acls: &Acls) -> Value {
    serde_json::to_value(acls).unwrap()["grants"].take()
}

fn resources(catalogs: &[Catalog]) -> String {
    STRIMZI
        .resources(&topology(catalogs), &acls(catalogs))
        .unwrap()
}

#[test]
fn only_the_owner_writes_and_a_permitted_consumer_reads() {
    let acls = acls(&[orders(), billing()]);
    let expected = json!({
        "User:orders": {"write_topics": [ORDERS], "read_topics": [], "groups": []},
        "User:billing":
            {"write_topics": ["billing.revenue"], "read_topics": [ORDERS], "groups": ["invoicing"]},
    });
    assert_eq!(grants(&acls), expected);
    assert_eq!(acls.withheld(), []);
}

#[test]
fn a_service_that_publishes_outcomes_reads_their_topic_with_no_group() {
    let sibling = edited(&orders(), |json| json["service"] = json!("checkout"));
    let expected = json!({
        "User:orders": {"write_topics": [ORDERS], "read_topics": [ORDERS], "groups": []},
        "User:checkout": {"write_topics": [ORDERS], "read_topics": [], "groups": []},
    });
    assert_eq!(grants(&acls(&[sibling, executor()])), expected);
}

#[test]
fn a_whole_product_and_its_replica_are_read_on_the_products_terms() {
    let granted = |orders| {
        let principals = "User:{service}".parse().unwrap();
        grants(&Acls::new(&mirrored(&[orders, archive()]), &principals))
    };
    let expected = json!({
        "User:orders": {"write_topics": [ORDERS], "read_topics": [], "groups": []},
        "User:archive": {"write_topics": [], "read_topics": [REPLICA, ORDERS], "groups": ["keeper"]},
    });
    assert_eq!(granted(orders()), expected);
    let restricted = orders_with("classification", json!("restricted"));
    assert_eq!(granted(restricted)["User:archive"], Value::Null);
}

#[test]
fn a_read_that_the_terms_forbid_is_withheld_with_its_reason() {
    let as_foreign = edited(&billing_with("purpose", json!("ads")), |json| {
        json["consumers"][0]["reads"] = json!([]);
        json["consumers"][0]["foreign_topics"] = json!([ORDERS]);
    });
    for (catalogs, reason) in [
        (
            vec![orders(), billing_with("purpose", json!("ads"))],
            "its purpose is ads",
        ),
        (
            vec![orders(), billing_with("purpose", json!(null))],
            "it declares no purpose",
        ),
        (vec![orders(), as_foreign], "its purpose is ads"),
        (
            vec![orders(), billing_with("clearance", json!("public"))],
            "its clearance is public",
        ),
        (
            vec![orders_with("readers", json!(["risk"])), billing()],
            "it belongs to billing",
        ),
        (
            vec![orders_with("name", json!("other")), billing()],
            "it expects urn:esp:",
        ),
        (vec![billing()], "no catalog here"),
    ] {
        let acls = acls(&catalogs);
        let billing = &grants(&acls)["User:billing"];
        assert_eq!(
            (&billing["read_topics"], &billing["groups"]),
            (&json!([]), &json!([]))
        );
        assert_eq!(rules(acls.withheld()), [("read-withheld", Severity::Error)]);
        assert!(
            acls.withheld()[0].to_string().contains(reason),
            "{}",
            acls.withheld()[0]
        );
    }
}

#[test]
fn a_list_of_readers_admits_those_on_it_and_the_owner() {
    let own = edited(&billing(), |json| {
        json["context"]["name"] = json!("order-management")
    });
    for (listed, reader) in [("billing", billing()), ("risk", own)] {
        let acls = acls(&[orders_with("readers", json!([listed])), reader]);
        assert_eq!(
            grants(&acls)["User:billing"]["read_topics"],
            json!([ORDERS])
        );
    }
}

#[test]
fn a_foreign_topic_is_left_to_its_owner() {
    let acls = acls(&[
        orders(),
        billing_with("foreign_topics", json!(["bank.payments"])),
    ]);
    assert_eq!(
        grants(&acls)["User:billing"]["read_topics"],
        json!([ORDERS])
    );
    assert_eq!(rules(acls.withheld()), [("read-withheld", Severity::Note)]);
}

#[test]
fn no_acl_is_given_on_a_group_that_would_be_someone_elses() {
    let rival = edited(&billing(), |json| {
        json["service"] = json!("risk");
        json["context"]["name"] = json!("risk");
        json["products"] = json!([]);
    });
    for (readers, reason) in [
        (vec![billing_with("name", json!("*"))], "every group"),
        (vec![billing_with("name", json!("invoicing "))], "spaces"),
        (
            vec![billing(), rival],
            "the context risk has a consumer of the same name",
        ),
    ] {
        let acls = acls(&[vec![orders()], readers].concat());
        assert_eq!(grants(&acls)["User:billing"]["groups"], json!([]));
        assert!(
            acls.withheld()[0].to_string().contains(reason),
            "{}",
            acls.withheld()[0]
        );
    }
}

#[test]
fn a_template_that_cannot_tell_owners_apart_is_refused() {
    for (template, problem) in [
        ("User:*", "could write every topic"),
        ("User:{team}", "only placeholders"),
        ("{service}", "needs a type"),
        ("User:{service} ", "a space"),
        ("User:\n{service}", "control character"),
    ] {
        let message = template.parse::<Principals>().unwrap_err().to_string();
        assert!(message.contains(problem), "{message}");
    }
}

#[test]
fn a_shell_passes_awkward_names_on_as_they_are() {
    let group = r#"-it's "a,b" $HOME `id` * \ é"#;
    let catalogs = [orders(), billing_with("name", json!(group))];
    let script = acls_under("User:CN={service},OU={context}", &catalogs).script();
    let mut shell = Command::new("sh");
    shell
        .env("KAFKA_ACLS", "printf")
        .args(["-c", &script, "sh", r"%s\n"]);
    let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
    let command = format!(
        "--add\n--allow-principal=User:CN=billing,OU=billing\n--operation=Read\n--group={group}\n"
    );
    assert!(printed.contains(&command), "{printed}");
}

#[test]
fn strimzi_gets_a_topic_for_each_product_and_a_user_for_each_principal() {
    let expected = r#"
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: "orders.lifecycle"
  labels:
    strimzi.io/cluster: "main"
spec:
  topicName: "orders.lifecycle"
  partitions: 3
  replicas: 3
  config:
    cleanup.policy: "delete"
    retention.bytes: "-1"
    retention.ms: "2592000000"
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: "orders"
  labels:
    strimzi.io/cluster: "main"
spec:
  authentication:
    type: "tls"
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: "orders.lifecycle", patternType: literal}
        operations: [Write, Describe]"#;
    assert_eq!(
        resources(&[orders()]).split_once("---").unwrap().1,
        expected
    );
}

#[test]
fn strimzi_gets_names_that_yaml_and_kubernetes_take() {
    let yaml = resources(&[orders(), billing_with("name", json!("a\"}\\\u{2028}b"))]);
    assert!(yaml.contains(r#"{type: group, name: "a\"}\\\U00002028b", patternType: literal}"#));

    // The name is pinned: were it to change, Strimzi would delete the topic.
    let yaml = resources(&[orders_with("topic", json!("Orders_EU"))]);
    assert!(
        yaml.contains("  name: \"topic-orders-eu-f5c09f03\"\n"),
        "{yaml}"
    );
    assert!(yaml.contains("  topicName: \"Orders_EU\"\n"));

    let (catalogs, template) = ([orders()], "User:CN={service}");
    let refused = STRIMZI.resources(&topology(&catalogs), &acls_under(template, &catalogs));
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("cannot be a KafkaUser")
    );
}
