//! Derived and translated products: what a check and a lint hold them to.

use super::*;
use crate::shop::billing;

const ORDERS: &str = "urn:esp:order-management:orders.lifecycle";
const REVENUE: &str = "urn:esp:billing:billing.revenue";

fn billing_with(edit: impl FnOnce(&mut Value)) -> Catalog {
    edited(&billing(), |catalog| edit(product(catalog)))
}

fn granted(purpose: &str, by: &str) -> Catalog {
    billing_with(|it| {
        it["derivation"]["authoritative_for"] = json!([{"purpose": purpose, "granted_by": by}])
    })
}

/// A service that reads the revenue for reporting.
fn reporter(authoritative_only: bool) -> Catalog {
    edited(&billing(), |catalog| {
        let schema = event(catalog)["schema"].clone();
        (catalog["service"], catalog["products"]) = (json!("reports"), json!([]));
        catalog["consumers"] = json!([{
            "name": "daily", "purpose": "reporting", "clearance": "confidential",
            "authoritative_only": authoritative_only,
            "reads": [{
                "source": REVENUE, "topic": "billing.revenue",
                "type": "com.acme.revenue.summed", "version": "1.0", "schema": schema,
            }],
        }]);
    })
}

fn translated(topics: &[&str]) -> Catalog {
    orders_with(json!({"authority": "translated", "translated_from": topics}))
}

#[test]
fn another_source_event_or_foreign_topic_needs_acceptance() {
    let new = billing_with(|it| it["derivation"]["from"][0]["type"] = json!("com.acme.order.paid"));
    let report = checked(&billing(), &new);
    assert_eq!(failures(&report), ["semantic/lineage-changed"]);
    assert_says(
        &report,
        &format!("--accept lineage-changed:billing.revenue:{ORDERS}/com.acme.order.paid"),
    );

    let old = translated(&["erp", "crm"]);
    assert_passes_noting(&checked(&old, &translated(&["crm", "erp"])), &[]);
    assert_eq!(
        failures(&checked(&old, &translated(&["crm"]))),
        ["semantic/lineage-changed"]
    );
    assert_eq!(
        failures(&checked(&old, &orders())),
        ["semantic/authority-changed", "semantic/lineage-changed"]
    );
}

#[test]
fn another_transformation_or_quality_needs_a_processing_version_or_a_clarification() {
    for (key, rule) in [
        ("transformation", "transformation-changed"),
        ("quality", "quality-changed"),
    ] {
        let new = billing_with(|it| it["derivation"][key] = json!("Net of refunds."));
        let report = checked_for(&billing(), &new, &[reporter(false)]);
        assert_eq!(
            failures(&report),
            [&format!("semantic/{rule}"), "consumers/consumer-breaks"]
        );
        assert_says(&report, "a new `processing_version` is due");

        let renewed = edited(&new, |it| {
            product(it)["derivation"]["processing_version"] = json!("2")
        });
        assert_passes_noting(
            &checked(&billing(), &renewed),
            &[rule, "processing-changed"],
        );
        let clarified = edited(&new, |it| {
            product(it)["clarification"] = json!("It always was.")
        });
        assert_passes_noting(&checked(&billing(), &clarified), &["clarified"]);
    }
}

#[test]
fn a_withdrawn_grant_needs_acceptance_and_breaks_only_those_who_demand_authority() {
    let old = granted("reporting", "Finance");
    let report = checked_for(&old, &billing(), &[reporter(false)]);
    assert_eq!(failures(&report), ["semantic/grant-withdrawn"]);
    assert_says(
        &report,
        "--accept grant-withdrawn:billing.revenue:reporting",
    );
    assert_eq!(
        failures(&checked_for(&old, &billing(), &[reporter(true)])),
        ["semantic/grant-withdrawn", "consumers/consumer-breaks"]
    );
    assert_passes_noting(&checked(&billing(), &old), &["grant-added"]);
    assert_passes_noting(
        &checked(&old, &granted("reporting", "The board")),
        &["grant-added"],
    );
}

#[test]
fn a_consumer_that_demands_authority_needs_a_grant_for_its_own_purpose() {
    let with = |owner, demands| errors(&linted(&[orders(), owner, reporter(demands)]));
    assert_eq!(with(billing(), false), NONE);
    assert_eq!(with(billing(), true), ["not-authoritative"]);
    assert_eq!(
        with(granted("marketing", "Finance"), true),
        ["not-authoritative"]
    );
    assert_eq!(with(granted("reporting", "Finance"), true), NONE);
}

#[test]
fn a_products_authority_is_what_its_lineage_makes_it() {
    let with = |edit: fn(&mut Value)| errors(&linted(&[orders(), billing_with(edit)]));
    assert_eq!(
        with(|it| it["authority"] = json!("authoritative")),
        ["false-authority"]
    );
    assert_eq!(
        with(|it| it["authority"] = json!("translated")),
        ["false-authority"]
    );
    assert_eq!(
        with(|it| it["derivation"] = Value::Null),
        ["missing-lineage"]
    );
    assert_eq!(
        with(|it| it["derivation"]["from"] = json!([])),
        ["missing-lineage"]
    );

    assert_eq!(errors(&linted(&[translated(&["erp"])])), NONE);
    assert_eq!(errors(&linted(&[translated(&[])])), ["missing-lineage"]);
    let posing = orders_with(json!({"translated_from": ["erp"]}));
    assert_eq!(errors(&linted(&[posing])), ["false-authority"]);
}

#[test]
fn a_derived_product_is_held_to_its_sources_as_they_are_now() {
    let unread = edited(&billing(), |it| it["consumers"] = json!([]));
    let against = |orders| errors(&linted(&[orders, unread.clone()]));
    assert_eq!(
        against(orders_with(json!({"classification": "confidential"}))),
        NONE
    );
    assert_eq!(
        against(orders_with(json!({"classification": "restricted"}))),
        ["declassified"]
    );
    let renamed = edited(&orders(), |it| {
        event(it)["type"] = json!("com.acme.order.taken")
    });
    assert_eq!(against(renamed), ["orphan-lineage"]);
}

#[test]
fn a_derived_product_does_not_publish_its_sources_type() {
    let posing = billing_with(|it| it["events"][0]["type"] = json!("com.acme.Order.Placed"));
    assert_eq!(errors(&linted(&[orders(), posing])), ["republished-type"]);
}

#[test]
fn each_product_on_a_cycle_of_derivation_is_found_and_none_below_it() {
    let derivation = derivation(REVENUE, "com.acme.revenue.summed");
    let looped = orders_with(json!({
        "authority": "derived", "derivation": derivation, "classification": "confidential",
    }));
    let revenue = edited(&billing(), |it| it["consumers"] = json!([]));
    let below = edited(&revenue, |it| {
        it["service"] = json!("forecasts");
        (product(it)["name"], product(it)["topic"]) = (json!("forecast"), json!("forecast"));
        event(it)["type"] = json!("com.acme.revenue.forecast");
    });
    let report = linted(&[looped, revenue, below]);
    assert_eq!(errors(&report), ["circular-lineage"; 2]);
    assert_says(
        &report,
        &format!("billing.revenue: it is derived from itself, by way of {ORDERS}"),
    );
}

#[test]
fn a_derivation_that_no_declaration_could_give_is_refused() {
    let refusal = |edit: fn(&mut Value)| {
        let mut catalog = json!(granted("reporting", "Finance"));
        edit(product(&mut catalog));
        serde_json::from_value::<Catalog>(catalog).unwrap_err()
    };
    assert_says(
        &refusal(|it| it["derivation"]["quality"] = json!(" ")),
        "has a blank `quality`",
    );
    assert_says(
        &refusal(|it| it["derivation"]["authoritative_for"][0]["granted_by"] = json!("")),
        "has a blank `granted_by`",
    );
    assert_says(
        &refusal(|it| it["purposes"] = json!(["tax"])),
        "none of its `purposes`",
    );
    assert_says(
        &refusal(|it| it["translated_from"] = json!(["erp"])),
        "has both",
    );
}
