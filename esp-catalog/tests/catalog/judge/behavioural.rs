//! Keys, rules, moves and removals.

use super::credit::{replacing, revised_orders, support};
use super::*;

#[test]
fn another_key_needs_a_major() {
    let rekeyed = |version| evolved(&orders(), version, |event| event["key"] = json!("weight"));
    assert_eq!(
        failures(&checked(&orders(), &rekeyed("1.1"))),
        ["behavioural/key-changed"]
    );
    assert_eq!(failures(&checked(&orders(), &rekeyed("2.0"))), NONE);
}

#[test]
fn a_key_that_is_renamed_with_an_alias_is_the_same_key() {
    let old = orders_with(json!({"compatibility": "BACKWARD"}));
    let new = evolved(&old, "1.1", |event| {
        event["key"] = json!("id");
        *field(event, "order_id") = json!({"name": "id", "aliases": ["order_id"], "type": "long"});
    });
    assert_passes_noting(&checked(&old, &new), &["schema-changed"]);
}

#[test]
fn not_even_a_major_changes_the_business_key_of_an_action() {
    let rekeyed = |version| {
        evolved(&support(), version, |it| {
            it["action"]["key"] = json!(["account"])
        })
    };
    for version in ["1.1", "2.0"] {
        let report = checked(&support(), &rekeyed(version));
        assert_eq!(failures(&report), ["behavioural/business-key-changed"]);
    }
    let another_action = replacing(
        &rekeyed("2.0"),
        "\"com.acme.credit.issue\"",
        "\"com.acme.credit.grant\"",
    );
    assert_eq!(failures(&checked(&support(), &another_action)), NONE);
}

#[test]
fn a_renaming_changes_a_business_key_only_if_it_reorders_it() {
    let old = edited(&support(), |it| {
        product(it)["compatibility"] = json!("BACKWARD")
    });
    let renamed = |name: &str, key: [&str; 2]| {
        evolved(&old, "1.1", |event| {
            event["action"]["key"] = json!(key);
            let invoice = &mut field(event, "proposal")["type"]["fields"][2]["type"]["fields"][1];
            (invoice["name"], invoice["aliases"]) = (json!(name), json!(["invoice"]));
        })
    };
    assert_eq!(
        failures(&checked(&old, &renamed("bill", ["account", "bill"]))),
        NONE
    );
    let report = checked(&old, &renamed("a_bill", ["a_bill", "account"]));
    assert_eq!(failures(&report), ["behavioural/business-key-changed"]);
}

#[test]
fn a_rule_is_added_in_a_minor_and_removed_or_reworded_in_a_major() {
    let judged = |version, rules: &[&str]| {
        failures(&checked(
            &orders(),
            &evolved(&orders(), version, |it| it["rules"] = json!(rules)),
        ))
    };
    let more = ["The total is not negative.", "The parcel has a weight."];
    assert_eq!(judged("1.0", &more), ["behavioural/rule-added"]);
    assert_eq!(judged("1.1", &more), NONE);
    assert_eq!(judged("1.1", &[]), ["behavioural/rule-removed"]);
    assert_eq!(
        judged("1.1", &["The total is a number."]),
        ["behavioural/rule-removed"]
    );
    assert_eq!(judged("2.0", &[]), NONE);
}

#[test]
fn ordering_format_signing_topic_and_source_are_fixed() {
    for (keys, rule) in [
        (json!({"ordered_by": "customer"}), "ordering-changed"),
        (json!({"format": "json"}), "format-changed"),
        (json!({"signed": true}), "signing-changed"),
        (json!({"topic": "orders.history"}), "topic-changed"),
        (json!({"name": "history"}), "source-changed"),
    ] {
        let (other, expected) = (orders_with(keys), [format!("behavioural/{rule}")]);
        assert_eq!(failures(&checked(&orders(), &other)), expected);
        assert_eq!(failures(&checked(&other, &orders())), expected);
    }
}

#[test]
fn a_product_whose_name_moves_with_its_topic_is_still_compared() {
    let new = orders_with(
        json!({"name": "orders.history", "topic": "orders.history", "retention": "1d"}),
    );
    let expected = [
        "behavioural/source-changed",
        "behavioural/topic-changed",
        "operational/retention-shortened",
    ];
    assert_eq!(failures(&checked(&orders(), &new)), expected);
}

#[test]
fn an_event_does_not_move_to_another_product() {
    let new = edited(&revised_orders(), |catalog| {
        let mut other = product(catalog).clone();
        other["events"] = json!([list(&mut product(catalog)["events"]).pop()]);
        (other["name"], other["topic"]) = (json!("orders.revisions"), json!("orders.revisions"));
        list(&mut catalog["products"]).push(other);
    });
    assert_eq!(
        failures(&checked(&revised_orders(), &new)),
        ["behavioural/event-moved"]
    );
}

#[test]
fn a_type_may_come_but_not_go() {
    let added = checked(&orders(), &revised_orders());
    assert_passes_noting(&added, &[]);
    assert_says(&added, "com.acme.order.revised 1.0: added");
    let removed = checked(&revised_orders(), &orders());
    assert_eq!(failures(&removed), ["behavioural/event-removed"]);
    assert_says(&removed, "com.acme.order.revised 1.0: removed");
}

#[test]
fn an_older_major_does_not_supersede_a_newer() {
    let report = checked(&evolved(&orders(), "2.0", |_| ()), &orders());
    assert_eq!(failures(&report), ["behavioural/event-removed"]);
}

#[test]
fn a_product_or_its_type_goes_only_from_the_day_of_its_sunset() {
    let without = |old: &Catalog| edited(old, |it| it["products"] = json!([]));
    let emptied = |old: &Catalog| edited(old, |it| product(it)["events"] = json!([]));
    for old in [orders(), with_sunset("2030-06-16")] {
        assert_eq!(
            failures(&checked(&old, &without(&old))),
            ["behavioural/product-removed"]
        );
        assert_eq!(
            failures(&checked(&old, &emptied(&old))),
            ["behavioural/event-removed"]
        );
    }
    let old = with_sunset("2030-06-15");
    assert_passes_noting(&checked(&old, &without(&old)), &["product-retired"]);
    assert_passes_noting(&checked(&old, &emptied(&old)), &["event-retired"]);
    assert_passes_noting(&checked(&without(&old), &orders()), &["product-added"]);
}
