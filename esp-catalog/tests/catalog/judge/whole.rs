//! A consumer of a whole product is a consumer like any other.

use super::*;
use crate::shop::archive;

#[test]
fn a_lint_counts_it_as_a_reader_and_holds_it_to_the_products_terms() {
    assert_eq!(linted(&[orders(), archive()]).findings().count(), 0);
    assert_eq!(errors(&linted(&[archive()])), ["orphan-source"]);
    for (terms, rule) in [
        (json!({"topic": "orders.moved"}), "wrong-topic"),
        (json!({"purposes": ["fulfilment"]}), "outside-purpose"),
        (json!({"classification": "restricted"}), "outside-clearance"),
        (
            json!({"deprecated": "Use orders.history."}),
            "deprecated-stream",
        ),
        (
            json!({"authority": "translated", "translated_from": ["erp"]}),
            "not-authoritative",
        ),
    ] {
        assert_eq!(errors(&linted(&[orders_with(terms), archive()])), [rule]);
    }
}

#[test]
fn a_check_tells_it_of_what_would_stop_or_mislead_it_and_of_nothing_else() {
    let breaks = |new: Catalog| {
        let found = failures(&checked_for(&orders(), &new, &[archive()]));
        found.contains(&"consumers/consumer-breaks".into())
    };
    assert!(breaks(orders_with(json!({"purposes": ["fulfilment"]}))));
    assert!(breaks(evolved(&orders(), "1.1", |it| field(
        it, "weight"
    )["unit"] =
        json!("ounces"))));
    assert!(!breaks(orders_with(json!({"retention": "7d"}))));
    assert!(!breaks(evolved(&orders(), "2.0", |it| drop_field(
        it, "weight"
    ))));
}
