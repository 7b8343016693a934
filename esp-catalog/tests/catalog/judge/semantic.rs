//! Semantic drift: the schema still fits, and the meaning has moved.

use super::credit::{replacing, revised_orders, support};
use super::*;

const REWORDED: [&str; 1] = ["semantic/meaning-changed"];

fn clarify(catalog: &Catalog, text: &str) -> Catalog {
    edited(catalog, |it| event(it)["clarification"] = json!(text))
}

#[test]
fn a_reworded_meaning_fails_once_wherever_it_stands() {
    for (old, place) in [
        ("Every accepted step", "the product's meaning changed"),
        ("Payment may still fail.", "the meaning changed"),
        (
            "An amount in one currency.",
            "the meaning of type `com.acme.Money` changed",
        ),
        ("Gross, with tax.", "the meaning of field `total` changed"),
        ("ISO 4217.", "the meaning of field `total.currency` changed"),
        ("glossary.example.com", "the references changed"),
    ] {
        let report = checked(&orders(), &replacing(&orders(), old, "other"));
        assert_eq!(failures(&report), REWORDED, "{report}");
        assert_says(&report, place);
    }
    let report = checked(
        &support(),
        &replacing(&support(), "Pays an amount", "Promises an amount"),
    );
    assert_eq!(failures(&report), REWORDED, "{report}");
    assert_says(&report, "the action's meaning changed");
}

#[test]
fn rewrapping_is_no_change() {
    let new = replacing(&orders(), "it. Payment", r"it.\n  Payment");
    let new = replacing(&new, "not negative", "not  negative");
    assert_passes_noting(&checked(&orders(), &new), &[]);
}

#[test]
fn a_rewording_passes_as_a_new_major_or_with_a_clarification_but_not_as_a_minor() {
    let new = replacing(&orders(), "Gross, with tax.", "With tax.");
    assert_eq!(
        failures(&checked(&orders(), &evolved(&new, "1.1", |_| ()))),
        REWORDED
    );
    assert_eq!(
        failures(&checked(&orders(), &evolved(&new, "2.0", |_| ()))),
        NONE
    );
    let clarified = checked(&orders(), &clarify(&new, "Shorter."));
    assert_passes_noting(&clarified, &["clarified"]);
    assert_says(
        &clarified,
        "was: Gross, with tax.\n      now: With tax.\n      clarification: Shorter.",
    );
}

#[test]
fn an_old_or_blank_clarification_excuses_nothing() {
    let old = clarify(&orders(), "A typo fixed.");
    let new = replacing(&old, "Gross, with tax.", "Net.");
    for stale in ["A typo fixed.", "A typo\nfixed. ", " "] {
        assert_eq!(
            failures(&checked(&old, &clarify(&new, stale))),
            REWORDED,
            "{stale:?}"
        );
    }
}

#[test]
fn a_products_meaning_takes_its_own_clarification_or_a_new_major_of_every_event() {
    let new = orders_with(json!({"meaning": "Each step of an order."}));
    assert_eq!(
        failures(&checked(&orders(), &clarify(&new, "Shorter."))),
        REWORDED
    );
    assert_eq!(
        failures(&checked(&orders(), &evolved(&new, "2.0", |_| ()))),
        NONE
    );
    let clarified = edited(&new, |it| product(it)["clarification"] = json!("Shorter."));
    assert_passes_noting(&checked(&orders(), &clarified), &["clarified"]);
    let field_too = replacing(&clarified, "Gross, with tax.", "Net.");
    assert_eq!(failures(&checked(&orders(), &field_too)), REWORDED);
}

#[test]
fn an_originals_clarification_covers_its_revision() {
    let new = replacing(&revised_orders(), "Gross, with tax.", "With tax.");
    assert_eq!(
        failures(&checked(&revised_orders(), &new)),
        [REWORDED[0]; 2]
    );
    assert_eq!(
        failures(&checked(&revised_orders(), &clarify(&new, "Shorter."))),
        NONE
    );
}

#[test]
fn the_librarys_own_docs_are_not_the_owners_meaning() {
    let new = replacing(&support(), "Why the proposer asks for it.", "Why.");
    assert_passes_noting(&checked(&support(), &new), &[]);
}

#[test]
fn a_clarification_never_excuses_a_unit_a_class_or_an_owner() {
    for (old, new, rule) in [
        ("grams", "kilograms", "semantic/unit-changed"),
        ("state-change", "observation", "semantic/class-changed"),
        ("order-management", "sales", "semantic/owner-changed"),
    ] {
        let new = clarify(&replacing(&orders(), old, new), "Only the words changed.");
        assert_eq!(failures(&checked(&orders(), &new)), [rule]);
    }
}

#[test]
fn a_unit_is_followed_through_an_alias() {
    let old = orders_with(json!({"compatibility": "BACKWARD"}));
    let renamed = |unit| {
        evolved(&old, "1.1", |event| {
            let weight = field(event, "weight");
            (weight["name"], weight["aliases"], weight["unit"]) =
                (json!("mass"), json!(["weight"]), json!(unit));
        })
    };
    assert_eq!(failures(&checked(&old, &renamed("grams"))), NONE);
    let report = checked(&old, &renamed("ounces"));
    assert_eq!(failures(&report), ["semantic/unit-changed"]);
    assert_says(
        &report,
        "the unit of field `mass` changed from grams to ounces",
    );
}

#[test]
fn a_unit_may_be_stated_with_a_clarification_but_not_withdrawn() {
    let unstated = |version| {
        evolved(&orders(), version, |it| {
            field(it, "weight")["unit"] = Value::Null
        })
    };
    let stated = evolved(&unstated("1.0"), "1.1", |it| {
        field(it, "weight")["unit"] = json!("grams")
    });
    assert_eq!(failures(&checked(&unstated("1.0"), &stated)), REWORDED);
    assert_eq!(
        failures(&checked(
            &unstated("1.0"),
            &clarify(&stated, "It always was.")
        )),
        NONE
    );
    let withdrawn = clarify(&unstated("1.1"), "It is obvious.");
    assert_eq!(
        failures(&checked(&orders(), &withdrawn)),
        ["semantic/unit-changed"]
    );
}

#[test]
fn a_field_cannot_leave_and_return_as_something_else() {
    let with_fee = |catalog: &Catalog, version, unit: &str, default: i64| {
        let fee = json!({"name": "fee", "type": "long", "unit": unit, "default": default});
        evolved(catalog, version, |event| fields(event).push(fee))
    };
    let old = evolved(&with_fee(&orders(), "1.0", "cents", 0), "1.1", |it| {
        drop_field(it, "fee")
    });
    assert_eq!(
        failures(&checked(&old, &with_fee(&old, "1.2", "cents", 0))),
        NONE
    );
    let report = checked(&old, &with_fee(&old, "1.2", "euros", 1));
    assert_eq!(
        failures(&report),
        ["semantic/unit-changed", "semantic/default-changed"]
    );
    assert_says(&report, "changed from cents (in 1.0) to euros");
}

#[test]
fn a_default_may_be_respelled_but_not_changed() {
    let with = |version, kind: &str, default: Value| {
        let rate = json!({"name": "rate", "type": kind, "default": default});
        let catalog = orders_with(json!({"compatibility": "BACKWARD"}));
        evolved(&catalog, version, |event| fields(event).push(rate))
    };
    let old = with("1.0", "int", json!(1));
    assert_eq!(
        failures(&checked(&old, &with("1.1", "double", json!(1.0)))),
        NONE
    );
    assert_eq!(
        failures(&checked(&old, &with("1.1", "int", json!(2)))),
        ["semantic/default-changed"]
    );
}

#[test]
fn no_version_makes_a_sensitive_field_plain() {
    for version in ["1.1", "2.0"] {
        let new = evolved(&orders(), version, |it| {
            field(it, "email")["sensitive"] = json!(false)
        });
        assert_eq!(
            failures(&checked(&orders(), &new)),
            ["semantic/sensitivity-removed"]
        );
    }
    let new = evolved(&orders(), "1.1", |it| {
        field(it, "weight")["sensitive"] = json!(true)
    });
    assert_eq!(failures(&checked(&orders(), &new)), NONE);
}

#[test]
fn authority_and_lineage_do_not_change_unnoticed() {
    let derived = orders_with(
        json!({"authority": "derived", "derivation": derivation("urn:esp:web:clicks", "clicked")}),
    );
    let report = checked(&derived, &orders());
    assert_eq!(
        failures(&report),
        ["semantic/authority-changed", "semantic/lineage-changed"]
    );
}

#[test]
fn another_executor_or_original_is_another_meaning() {
    let new = edited(&support(), |it| {
        event(it)["action"]["executor"]["name"] = json!("treasury")
    });
    assert_eq!(
        failures(&checked(&support(), &new)),
        ["semantic/action-changed"]
    );
    let new = edited(&revised_orders(), |it| {
        product(it)["events"][1]["revises"]["major"] = json!(2)
    });
    assert_eq!(
        failures(&checked(&revised_orders(), &new)),
        ["semantic/original-changed"]
    );
}

#[test]
fn a_new_contact_or_one_more_reference_is_only_noted() {
    let new = edited(&orders(), |it| {
        it["context"]["contact"] = json!("sales@example.com");
        event(it)["references"] = json!(["https://glossary.example.com/tax"]);
    });
    assert_passes_noting(
        &checked(&orders(), &new),
        &["contact-changed", "reference-added"],
    );
}

#[test]
fn a_service_is_not_renamed_unnoticed() {
    let new = edited(&orders(), |it| it["service"] = json!("sales"));
    assert_eq!(
        failures(&checked(&orders(), &new)),
        ["semantic/service-changed"]
    );
}
