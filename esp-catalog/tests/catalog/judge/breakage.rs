//! Which known consumers a change breaks.

use super::credit::replacing;
use super::*;
use crate::shop::billing;

const BREAKS: &str = "consumers/consumer-breaks";

/// Billing, with a reader's schema that leaves out the weight.
fn incurious() -> Catalog {
    edited(&billing(), |catalog| drop_field(read(catalog), "weight"))
}

#[test]
fn a_change_that_the_level_allows_fails_for_the_consumer_that_needs_the_field() {
    let old = orders_with(json!({"compatibility": "BACKWARD"}));
    let new = evolved(&old, "1.1", |event| drop_field(event, "weight"));
    assert_eq!(failures(&checked_for(&old, &new, &[incurious()])), NONE);
    let report = checked_for(&old, &new, &[billing()]);
    assert_eq!(failures(&report), [BREAKS]);
    assert_says(
        &report,
        "billing/invoicing: it would break: tell Billing (billing@example.com)",
    );
    assert_says(&report, "field `weight`: the writer lacks it");
    assert_says(&report, "1 of 1 known would break");
}

#[test]
fn a_changed_unit_breaks_only_those_who_read_the_field() {
    let new = replacing(&orders(), "grams", "ounces");
    let unit = "semantic/unit-changed";
    assert_eq!(
        failures(&checked_for(&orders(), &new, &[billing()])),
        [unit, BREAKS]
    );
    assert_eq!(
        failures(&checked_for(&orders(), &new, &[incurious()])),
        [unit]
    );
}

#[test]
fn a_changed_meaning_breaks_every_reader_unless_it_is_clarified() {
    let new = replacing(&orders(), "may still fail", "has been taken");
    let report = checked_for(&orders(), &new, &[incurious()]);
    assert_eq!(failures(&report), ["semantic/meaning-changed", BREAKS]);
    let clarified = edited(&new, |it| {
        event(it)["clarification"] = json!("It always was.")
    });
    assert_eq!(
        failures(&checked_for(&orders(), &clarified, &[billing()])),
        NONE
    );
}

#[test]
fn narrower_access_breaks_only_those_whom_it_shuts_out() {
    for (keys, breaks) in [
        (json!({"purposes": ["fulfilment"]}), true),
        (json!({"purposes": ["billing"]}), false),
        (json!({"readers": ["risk"]}), true),
        (json!({"readers": ["billing"]}), false),
        (json!({"classification": "confidential"}), true),
        (json!({"classification": "public"}), false),
        (json!({"topic": "orders.history"}), true),
    ] {
        let report = checked_for(&orders(), &orders_with(keys), &[billing()]);
        assert_eq!(
            failures(&report).contains(&BREAKS.into()),
            breaks,
            "{report}"
        );
    }
}

#[test]
fn a_superseded_major_goes_once_no_known_consumer_needs_it() {
    let second = evolved(&orders(), "2.0", |event| drop_field(event, "weight"));
    let both = edited(&orders(), |catalog| {
        list(&mut product(catalog)["events"]).push(event(&mut json!(second)).take());
    });
    assert_passes_noting(&checked_for(&orders(), &both, &[billing()]), &[]);
    let early = checked_for(&both, &second, &[billing()]);
    assert_eq!(failures(&early), ["behavioural/major-removed", BREAKS]);
    assert_says(&early, "still needed by billing/invoicing");

    let upcasting = edited(&billing(), |catalog| {
        let mut newer = read(catalog).clone();
        newer["version"] = json!("2.0");
        drop_field(&mut newer, "weight");
        list(&mut catalog["consumers"][0]["reads"]).push(newer);
    });
    assert_passes_noting(
        &checked_for(&both, &second, &[upcasting]),
        &["major-retired"],
    );
}

#[test]
fn the_services_own_consumers_are_known_once_and_as_they_will_be() {
    let old = edited(&orders(), |it| {
        it["consumers"] = json!(billing())["consumers"].take()
    });
    let new = edited(&old, |it| {
        product(it)["classification"] = json!("confidential")
    });
    let report = checked_for(&old, &new, &[old.clone(), new.clone()]);
    assert_says(&report, "orders/invoicing: it would break");
    assert_says(&report, "1 of 1 known");
    let cleared = edited(&new, |it| {
        it["consumers"][0]["clearance"] = json!("confidential")
    });
    let report = checked_for(&old, &cleared, std::slice::from_ref(&old));
    assert_eq!(failures(&report), ["operational/classification-changed"]);
}

#[test]
fn a_consumer_that_was_already_broken_is_not_blamed_on_the_change() {
    let outsider = edited(&billing(), |it| {
        it["consumers"][0]["purpose"] = json!("marketing")
    });
    let new = orders_with(json!({"purposes": ["audit", "billing", "fulfilment"]}));
    assert_eq!(failures(&checked_for(&orders(), &new, &[outsider])), NONE);
    let gone = edited(&orders(), |it| it["products"] = json!([]));
    assert_eq!(
        failures(&checked_for(
            &with_sunset("2030-01-01"),
            &gone,
            &[billing()]
        )),
        NONE
    );
}
