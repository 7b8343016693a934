//! Merging catalogs, and planning from them.

use std::collections::BTreeMap;

use esp_catalog::Catalog;
use esp_catalog::cluster::{LiveSubject, LiveTopic, Plan, Topology};
use esp_core::Deployment;
use esp_core::registry::Schema;
use serde_json::{Value, json};

use super::{ORDERS, THIRTY_DAYS, live, orders_with, topology};
use crate::shop::{OrderPlaced, billing, edited, orders};

fn planned(catalog: Catalog, topic: Option<LiveTopic>) -> Value {
    let topics = topic
        .map(|topic| (ORDERS.to_owned(), topic))
        .into_iter()
        .collect();
    serde_json::to_value(Plan::new(&topology(&[catalog]), &topics, [])).unwrap()
}

fn refusal(catalogs: &[Catalog], deployment: &Deployment) -> String {
    Topology::new(catalogs, deployment).unwrap_err().to_string()
}

#[test]
fn each_retention_becomes_the_settings_that_keep_it() {
    let kept = |ms| {
        json!({
            "cleanup.policy": "delete", "retention.ms": ms, "retention.bytes": "-1",
        })
    };
    for (retention, settings) in [
        ("30d", kept(THIRTY_DAYS)),
        ("forever", kept("-1")),
        ("compacted", json!({"cleanup.policy": "compact"})),
    ] {
        let step = json!({
            "action": "create-topic", "topic": ORDERS, "partitions": 3, "settings": settings,
        });
        let plan = planned(orders_with("retention", json!(retention)), None);
        assert_eq!(plan["pending"], json!([step]));
    }
}

#[test]
fn a_topic_that_is_right_needs_nothing() {
    let plan = planned(orders(), Some(live(&[("segment.ms", "1000")])));
    assert_eq!(plan, json!({"done": [], "pending": [], "refused": []}));
}

#[test]
fn a_change_that_keeps_more_is_planned() {
    for (name, from, to) in [
        ("retention.ms", "604800000", THIRTY_DAYS),
        ("retention.bytes", "1000000", "-1"),
        ("cleanup.policy", "compact, delete", "delete"),
    ] {
        let plan = planned(orders(), Some(live(&[(name, from)])));
        assert_eq!(
            plan["pending"][0]["settings"],
            json!({name: {"from": from, "to": to}})
        );
        assert_eq!(plan["refused"], json!([]));
    }
}

#[test]
fn a_right_value_that_is_only_inherited_is_pinned() {
    let mut topic = live(&[]);
    topic.overridden.remove("retention.ms");
    let change = json!({"retention.ms": {"from": THIRTY_DAYS, "to": THIRTY_DAYS}});
    assert_eq!(
        planned(orders(), Some(topic))["pending"][0]["settings"],
        change
    );
}

#[test]
fn a_change_that_would_lose_or_reorder_events_is_refused() {
    let partitioned = |partitions| LiveTopic {
        partitions,
        ..live(&[])
    };
    for (retention, topic, harm) in [
        (
            "30d",
            live(&[("retention.ms", "2592000001")]),
            "a shorter retention",
        ),
        (
            "30d",
            live(&[("retention.ms", "-1")]),
            "a shorter retention",
        ),
        (
            "30d",
            live(&[("retention.ms", "a month")]),
            "a shorter retention",
        ),
        (
            "30d",
            live(&[("cleanup.policy", "compact")]),
            "deletion would",
        ),
        ("30d", live(&[("cleanup.policy", "")]), "deletion would"),
        ("compacted", live(&[]), "compaction would"),
        ("30d", partitioned(2), "move subjects"),
        ("30d", partitioned(4), "move subjects"),
    ] {
        let plan = planned(orders_with("retention", json!(retention)), Some(topic));
        assert_eq!(plan["pending"], json!([]), "{plan}");
        assert_eq!(plan["refused"][0]["rule"], "destructive-change");
        assert!(
            plan["refused"][0]["message"]
                .as_str()
                .unwrap()
                .contains(harm),
            "{plan}"
        );
    }
}

#[test]
fn a_subject_gets_only_what_it_lacks() {
    let topology = topology(&[orders()]);
    let topics = BTreeMap::from([(ORDERS.to_owned(), live(&[]))]);
    let text = |level_suffices, has_schema| {
        let (name, level) = ("s".to_owned(), Some("NONE".to_owned()));
        let subject = LiveSubject {
            name,
            level,
            level_suffices,
            has_schema,
        };
        Plan::new(&topology, &topics, topology.schemas().zip([subject])).to_string()
    };
    assert_eq!(text(true, true), "Nothing to do.");
    assert!(text(true, false).starts_with("to do: register a schema under the subject s\n1 to"));
    assert!(
        text(false, true).starts_with("to do: configure the subject s\n    compatibility: NONE ->")
    );
}

#[test]
fn a_schema_is_registered_in_the_producers_own_text_and_json_has_none() {
    let topology = topology(&[edited(&orders(), |_| {})]);
    let texts: Vec<_> = topology.schemas().map(|it| it.schema().json()).collect();
    assert_eq!(texts, [Schema::of::<OrderPlaced>().unwrap().json()]);
    assert_eq!(
        super::topology(&[orders_with("format", json!("json"))])
            .schemas()
            .count(),
        0
    );
}

#[test]
fn two_services_of_one_owner_register_their_minors_oldest_first() {
    let newer = edited(&orders(), |json| {
        json["service"] = json!("orders-batch");
        let event = &mut json["products"][0]["events"][0];
        event["version"] = json!("1.1");
        let field = json!({"name": "note", "type": "string", "default": ""});
        event["schema"]["fields"]
            .as_array_mut()
            .unwrap()
            .push(field);
    });
    let topology = topology(&[newer, orders(), orders()]);
    let has_note: Vec<_> = topology
        .schemas()
        .map(|it| it.schema().has_field("note"))
        .collect();
    assert_eq!(has_note, [false, true]);
}

#[test]
fn two_contexts_cannot_claim_one_topic_even_through_a_renaming() {
    let squatter = edited(&billing(), |json| {
        json["products"][0]["topic"] = json!(ORDERS)
    });
    let renaming = Deployment::new().rename_topic("billing.revenue", ORDERS);
    for (second, deployment) in [(squatter, Deployment::new()), (billing(), renaming)] {
        let message = refusal(&[orders(), second], &deployment);
        for part in [ORDERS, "urn:esp:order-management:", "urn:esp:billing:"] {
            assert!(message.contains(part), "{message}");
        }
    }
}

#[test]
fn services_that_disagree_on_a_product_are_refused() {
    let catalogs = [orders(), orders_with("retention", json!("1d"))];
    assert!(refusal(&catalogs, &Deployment::new()).contains("disagree on the `retention`"));
}

#[test]
fn a_product_that_is_moving_has_both_of_its_topics() {
    let moved = topology(&[orders(), orders_with("topic", json!("orders.next"))]);
    assert_eq!(Vec::from_iter(moved.topics()), [ORDERS, "orders.next"]);
}
