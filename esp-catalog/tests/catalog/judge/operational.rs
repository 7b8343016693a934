//! Promises about running: retention, partitions, access, service levels and sunsets.

use super::*;

#[test]
fn to_promise_less_fails_and_to_promise_more_is_noted() {
    let retention = ("retention-shortened", "retention-lengthened");
    let (purposes, readers) = (
        ("purposes-narrowed", "purposes-widened"),
        ("readers-narrowed", "readers-widened"),
    );
    let slo = ("slo-weakened", "slo-strengthened");
    for (key, more, less, (failure, note)) in [
        ("retention", json!("30d"), json!("7d"), retention),
        ("retention", json!("forever"), json!("3650d"), retention),
        ("retention", json!("forever"), json!("compacted"), retention),
        (
            "purposes",
            json!(["audit", "billing"]),
            json!(["billing"]),
            purposes,
        ),
        ("purposes", json!([]), json!(["billing"]), purposes),
        (
            "readers",
            json!(["billing", "risk"]),
            json!(["risk"]),
            readers,
        ),
        ("readers", json!([]), json!(["risk"]), readers),
        (
            "replay",
            json!(["rebuild"]),
            json!([]),
            ("replay-narrowed", "replay-widened"),
        ),
        ("max_lag", json!("5s"), json!("1m"), slo),
        ("max_lag", json!("5s"), Value::Null, slo),
        ("availability", json!("99.9%"), json!("99%"), slo),
        ("availability", json!("99.9%"), Value::Null, slo),
    ] {
        let (more, less) = (
            orders_with(json!({key: more})),
            orders_with(json!({key: less})),
        );
        assert_eq!(
            failures(&checked(&more, &less)),
            [format!("operational/{failure}")]
        );
        assert_passes_noting(&checked(&less, &more), &[note]);
    }
}

#[test]
fn partitions_classification_and_compaction_fail_in_both_directions() {
    for (keys, rule) in [
        (json!({"partitions": 12}), "partitions-changed"),
        (
            json!({"classification": "restricted"}),
            "classification-changed",
        ),
        (json!({"retention": "compacted"}), "retention-shortened"),
    ] {
        let (other, expected) = (orders_with(keys), [format!("operational/{rule}")]);
        assert_eq!(failures(&checked(&orders(), &other)), expected);
        assert_eq!(failures(&checked(&other, &orders())), expected);
    }
}

#[test]
fn a_new_major_cures_nothing_operational() {
    let new = evolved(&orders_with(json!({"partitions": 12})), "2.0", |_| ());
    assert_eq!(
        failures(&checked(&orders(), &new)),
        ["operational/partitions-changed"]
    );
}

#[test]
fn the_order_of_a_list_and_the_spelling_of_a_duration_are_no_change() {
    let new = orders_with(json!({"purposes": ["fulfilment", "billing"], "retention": "720h"}));
    assert_passes_noting(&checked(&orders(), &new), &[]);
}

#[test]
fn a_sunset_may_be_announced_or_postponed_but_not_brought_forward() {
    let (sooner, later) = (with_sunset("2030-12-01"), with_sunset("2031-06-01"));
    assert_passes_noting(
        &checked(&orders(), &sooner),
        &["deprecated", "sunset-changed"],
    );
    assert_passes_noting(&checked(&sooner, &later), &["sunset-changed"]);
    assert_eq!(
        failures(&checked(&later, &sooner)),
        ["operational/sunset-advanced"]
    );
    let unannounced = checked(&orders(), &with_sunset("2030-06-15"));
    assert_eq!(failures(&unannounced), ["operational/sunset-advanced"]);
}

#[test]
fn a_changed_action_names_the_order_of_its_deployment() {
    let old = credit::support();
    let new = evolved(&old, "1.1", |event| {
        let action = &mut event["schema"]["fields"][0]["type"]["fields"][2]["type"];
        list(&mut action["fields"]).push(json!({"name": "tip", "type": "long", "default": 0}));
    });

    let report = checked(&old, &new);

    assert_passes_noting(&report, &["schema-changed", "deploy-order"]);
    assert_says(
        &report,
        "its gates (none is known), then its rulers (none is known), and the proposer last",
    );
}
