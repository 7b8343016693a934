//! Linting: owners, orphans, and what consumers may read.

use super::credit::{replacing, revised_orders};
use super::*;
use crate::shop::billing;

fn as_service(catalog: &Catalog, service: &str) -> Catalog {
    edited(catalog, |it| it["service"] = json!(service))
}

/// The errors when billing, after an edit, reads orders.
fn with_billing(edit: impl FnOnce(&mut Value)) -> Vec<&'static str> {
    errors(&linted(&[orders(), edited(&billing(), edit)]))
}

#[test]
fn an_honest_estate_has_only_a_note_on_the_product_that_nobody_reads() {
    let report = linted(&[revised_orders(), billing(), billing()]);
    let expected =
        "note[unread] billing.revenue: no catalog reads it\n0 errors and 1 note in 2 catalogs.";
    assert_eq!(report.to_string(), expected);
    assert_eq!(json!(report), json!(linted(&[billing(), revised_orders()])));
}

#[test]
fn a_topic_or_a_type_has_one_owner() {
    let topic = |it: &mut Value| product(it)["topic"] = json!("orders.lifecycle");
    let report = linted(&[orders(), edited(&billing(), topic)]);
    assert_eq!(errors(&report), ["two-owners"]);
    assert_says(
        &report,
        "urn:esp:billing:billing.revenue, according to billing",
    );
    let another_major = |it: &mut Value| {
        (event(it)["type"], event(it)["version"]) = (json!("com.acme.order.placed"), json!("2.0"));
    };
    assert_eq!(
        with_billing(another_major),
        ["two-owners", "republished-type"]
    );
}

#[test]
fn within_a_context_each_major_is_on_one_product() {
    let other = as_service(
        &orders_with(json!({"name": "orders.web", "topic": "orders.web"})),
        "web",
    );
    assert_eq!(errors(&linted(&[orders(), other.clone()])), ["two-owners"]);
    assert_eq!(
        errors(&linted(&[orders(), evolved(&other, "2.0", |_| ())])),
        NONE
    );
}

#[test]
fn an_action_has_one_executor() {
    let other = replacing(&credit::support(), "support", "sales");
    let other = edited(&other, |it| {
        event(it)["type"] = json!("com.acme.goodwill.proposed");
        event(it)["action"]["executor"]["name"] = json!("treasury");
    });
    let report = linted(&[credit::support(), other]);
    assert_eq!(errors(&report), ["two-owners"]);
    assert_says(&report, "com.acme.credit.issue: the action has 2 owners");
}

#[test]
fn services_of_one_context_may_share_a_product_if_they_agree() {
    let sibling = as_service(&revised_orders(), "returns");
    assert_eq!(
        errors(&linted(&[orders(), sibling.clone(), billing()])),
        NONE
    );
    for (old, new, key) in [
        ("30d", "7d", "`retention`"),
        ("grams", "ounces", "`schema`"),
    ] {
        let report = linted(&[orders(), replacing(&sibling, old, new)]);
        assert_eq!(errors(&report), ["owner-disagrees"]);
        assert_says(&report, &format!("they differ in {key}"));
    }
}

#[test]
fn two_catalogs_of_one_service_are_noted() {
    assert_eq!(
        notes(&linted(&[orders(), revised_orders()])),
        ["repeated-service"]
    );
}

#[test]
fn what_is_read_or_derived_from_and_not_published_is_an_orphan() {
    assert_eq!(
        errors(&linted(&[billing()])),
        ["orphan-source", "orphan-lineage"]
    );
    assert_eq!(
        with_billing(|it| read(it)["type"] = json!("com.acme.order.lost")),
        ["orphan-type"]
    );
    assert_eq!(
        with_billing(|it| read(it)["version"] = json!("2.0")),
        ["orphan-major"]
    );
    assert_eq!(
        with_billing(|it| read(it)["topic"] = json!("orders.old")),
        ["wrong-topic"]
    );
}

#[test]
fn an_upcaster_for_a_major_that_has_gone_is_no_orphan() {
    let upcaster = |catalog: &mut Value| {
        let mut newer = read(catalog).clone();
        newer["version"] = json!("2.0");
        list(&mut catalog["consumers"][0]["reads"]).push(newer);
    };
    let catalogs = [
        evolved(&orders(), "2.0", |_| ()),
        edited(&billing(), upcaster),
    ];
    assert_eq!(errors(&linted(&catalogs)), NONE);
}

#[test]
fn a_product_whose_owner_cannot_be_reached_is_an_orphan() {
    for key in ["team", "contact"] {
        assert_eq!(
            with_billing(|it| it["context"][key] = json!(" ")),
            ["orphan-product"]
        );
    }
}

#[test]
fn a_consumer_of_a_deprecated_or_sunset_stream_is_told_where_to_go() {
    for (day, rule) in [
        ("2030-06-16", "deprecated-stream"),
        ("2030-06-15", "sunset-stream"),
    ] {
        let report = linted(&[with_sunset(day), billing()]);
        assert_eq!(errors(&report), [rule]);
        assert_says(&report, &format!("{day}: Use orders.history."));
    }
}

#[test]
fn a_consumer_stays_within_purposes_readers_and_clearance() {
    for purpose in [json!("marketing"), Value::Null] {
        assert_eq!(
            with_billing(|it| it["consumers"][0]["purpose"] = purpose),
            ["outside-purpose"]
        );
    }
    assert_eq!(
        with_billing(|it| it["consumers"][0]["clearance"] = json!("public")),
        ["outside-clearance"]
    );
    let closed = orders_with(json!({"readers": ["audit", "risk"]}));
    assert_eq!(
        errors(&linted(&[closed.clone(), billing()])),
        ["outside-readers"]
    );
    let own = edited(&closed, |it| {
        it["consumers"] = json!(billing())["consumers"].take()
    });
    assert_eq!(errors(&linted(&[own])), NONE);
}

#[test]
fn a_consumers_schema_must_read_the_owners_in_the_owners_units() {
    assert_eq!(
        with_billing(|it| field(read(it), "order_id")["type"] = json!("int")),
        ["unreadable-schema"]
    );
    assert_eq!(
        with_billing(|it| field(read(it), "weight")["unit"] = json!("ounces")),
        ["unit-mismatch"]
    );
}

#[test]
fn what_esp_converts_exactly_does_not_stop_a_consumer() {
    let finer = |catalog: &mut Value| {
        let amount = &mut field(read(catalog), "total")["type"]["fields"][0]["type"];
        (amount["precision"], amount["scale"]) = (json!(30), json!(4));
    };
    assert_eq!(with_billing(finer), NONE);
}

#[test]
fn two_services_do_not_share_a_consumers_name() {
    let report = linted(&[orders(), billing(), as_service(&billing(), "dunning")]);
    assert_eq!(errors(&report), ["shared-group"]);
    assert_says(&report, "invoicing: billing, dunning use this name");
}

#[test]
fn a_product_is_not_read_as_a_foreign_topic() {
    let reading =
        |topic: &str| with_billing(|it| it["consumers"][0]["foreign_topics"] = json!([topic]));
    assert_eq!(reading("orders.lifecycle"), ["bypassed-contract"]);
    assert_eq!(reading("mainframe.orders"), NONE);
}

#[test]
fn a_key_is_one_of_its_events_fields() {
    let keyless = edited(&orders(), |it| event(it)["key"] = json!("id"));
    assert_eq!(errors(&linted(&[keyless])), ["unknown-key"]);
}
