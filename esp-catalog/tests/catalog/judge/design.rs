//! Linting: the failure modes that show in how products are cut and named.

use super::credit::{replacing, support};
use super::*;
use crate::shop::{archive, billing};

const ORDER: [&str; 4] = ["order_id", "sku", "quantity", "price"];
const CUSTOMER: [&str; 4] = ["customer_id", "segment", "country", "rating"];

/// A context with one authoritative product, and an event of each shape. The first field is the key.
fn publisher(context: &str, shapes: &[&[&str]]) -> Catalog {
    edited(&orders(), |catalog| {
        let events = shapes.iter().enumerate().map(|(index, names)| {
            let fields: Vec<_> = names.iter().map(|it| json!({"name": it, "type": "string"})).collect();
            json!({
                "type": format!("com.acme.{context}.e{index}"), "version": "1.0", "class": "state-change",
                "meaning": "It happened.", "key": names[0],
                "schema": {"type": "record", "name": "E", "fields": fields},
            })
        });
        (catalog["service"], catalog["context"]["name"]) = (json!(context), json!(context));
        let (product, topic) = (product(catalog), json!(format!("{context}.facts")));
        (product["name"], product["topic"], product["events"]) =
            (topic.clone(), topic, events.collect());
    })
}

/// The owners, and last the catalog, which now reads the first event of each.
fn reading(catalog: &Catalog, owners: &[Catalog]) -> Vec<Catalog> {
    let reads = owners.iter().map(|owner| {
        let owner = &mut json!(owner);
        let (context, topic) = (owner["context"]["name"].clone(), product(owner)["topic"].clone());
        let source = format!("urn:esp:{}:{}", context.as_str().unwrap(), topic.as_str().unwrap());
        let event = event(owner);
        json!({"source": source, "topic": topic, "type": event["type"], "version": "1.0", "schema": event["schema"]})
    });
    let reader = edited(catalog, |catalog| {
        let reads: Value = reads.collect();
        catalog["consumers"] = json!([{"name": "intake", "purpose": "billing", "clearance": "internal", "reads": reads}]);
    });
    owners.iter().cloned().chain([reader]).collect()
}

fn hub(shapes: &[&[&str]]) -> LintReport {
    let owners = [
        publisher("sales", &[&ORDER]),
        publisher("crm", &[&CUSTOMER]),
    ];
    linted(&reading(&publisher("hub", shapes), &owners))
}

fn on_topic(topic: &str) -> LintReport {
    let renamed = |catalog| replacing(&catalog, "orders.lifecycle", topic);
    linted(&[renamed(orders()), renamed(billing())])
}

#[track_caller]
fn assert_finds(report: &LintReport, expected_errors: &[&str], expected_notes: &[&str]) {
    assert_eq!(errors(report), expected_errors, "{report}");
    assert_eq!(notes(report), expected_notes, "{report}");
}

#[test]
fn a_copy_of_a_consumed_event_is_not_authoritative() {
    let copy = hub(&[&ORDER]);
    assert_finds(&copy, &["false-authority"], &[]);
    assert_says(
        &copy,
        "exactly the fields of com.acme.sales.e0, which hub reads from sales",
    );
    let enriched = ["order_id", "sku", "quantity", "price", "margin"];
    assert_finds(&hub(&[&enriched]), &[], &["false-authority"]);
}

#[test]
fn a_copy_of_an_event_of_a_product_that_is_read_whole_is_not_authoritative() {
    let copier = edited(&publisher("hub", &[&ORDER]), |catalog| {
        let whole = json!({"source": "urn:esp:sales:sales.facts", "topic": "sales.facts"});
        catalog["consumers"] = json!(archive())["consumers"].take();
        catalog["consumers"][0]["whole_products"] = json!([whole]);
    });
    assert_finds(
        &linted(&[publisher("sales", &[&ORDER]), copier]),
        &["false-authority"],
        &[],
    );
}

#[test]
fn a_declared_copy_an_unread_likeness_and_a_few_shared_fields_are_honest() {
    let sales = publisher("sales", &[&ORDER]);
    let declared = edited(&publisher("hub", &[&ORDER]), |catalog| {
        product(catalog)["authority"] = json!("derived");
        product(catalog)["derivation"] =
            derivation("urn:esp:sales:sales.facts", "com.acme.sales.e0");
    });
    assert_finds(
        &linted(&reading(&declared, std::slice::from_ref(&sales))),
        &[],
        &[],
    );
    assert_finds(&linted(&[sales, publisher("hub", &[&ORDER])]), &[], &[]);
    assert_finds(
        &hub(&[&["order_id", "sku", "quantity", "carrier"]]),
        &[],
        &[],
    );
}

#[test]
fn a_context_that_only_republishes_others_is_a_spine() {
    let copies = ["false-authority", "false-authority"];
    assert_finds(
        &hub(&[&ORDER, &CUSTOMER]),
        &[copies[0], copies[1], "spine"],
        &[],
    );
    assert_finds(
        &hub(&[&ORDER, &CUSTOMER, &["order_id", "carrier"]]),
        &copies,
        &[],
    );
}

#[test]
fn a_join_of_others_facts_under_ones_own_authority_is_noted_as_a_spine() {
    let joined = hub(&[&["order_id", "sku", "price", "segment", "country"]]);
    assert_finds(&joined, &[], &["spine"]);
    assert_says(&joined, "from crm: country, segment");
    assert_finds(
        &hub(&[&["order_id", "sku", "price", "segment", "country", "risk"]]),
        &[],
        &[],
    );
}

#[test]
fn a_catch_all_topic_is_found_by_its_name_its_keys_or_its_wrapper() {
    assert_finds(&on_topic("enterprise.event-bus.v2"), &["catch-all"], &[]);
    let keyed = publisher(
        "sales",
        &[&["order"], &["customer"], &["invoice"], &["parcel"]],
    );
    assert_finds(&linted(&[keyed]), &[], &["catch-all"]);
    let wrapper = publisher("sales", &[&["id", "event_type", "payload"]]);
    assert_finds(&linted(&[wrapper]), &[], &["catch-all"]);
}

#[test]
fn a_topic_that_is_made_for_one_consumer_is_coupling() {
    for topic in ["orders-to-billing", "orders.for_invoicing"] {
        assert_finds(&on_topic(topic), &["consumer-coupling"], &[]);
    }
    assert_finds(&on_topic("orders.billing"), &[], &["consumer-coupling"]);
    let private = |classification| {
        orders_with(json!({"readers": ["billing"], "classification": classification}))
    };
    assert_finds(&linted(&[private("internal")]), &[], &["consumer-coupling"]);
    assert_finds(&linted(&[private("restricted")]), &[], &[]);
}

#[test]
fn a_change_record_or_a_row_is_database_leakage() {
    let with = |names: &[&str]| linted(&[publisher("sales", &[names])]);
    assert_finds(
        &with(&["id", "before", "after", "op"]),
        &["database-leakage"],
        &[],
    );
    assert_finds(&with(&["id", "__deleted"]), &["database-leakage"], &[]);
    assert_finds(
        &with(&["id", "customer_fk", "createdAt", "is_deleted"]),
        &[],
        &["database-leakage"],
    );
    for topic in ["shop.public.orders", "cdc.orders"] {
        assert_finds(&on_topic(topic), &[], &["database-leakage"]);
    }
    assert_finds(
        &with(&[
            "id",
            "before",
            "after",
            "source",
            "created_at",
            "updated_at",
        ]),
        &[],
        &[],
    );
}

#[test]
fn a_topic_with_no_lasting_purpose_or_no_reader_is_noted() {
    assert_finds(&on_topic("orders.tmp"), &[], &["temporary-topic"]);
    assert_eq!(
        rules(linted(&[orders()]).findings(), Severity::Note),
        ["unread"]
    );
}

#[test]
fn two_majors_of_a_type_do_not_survive_compaction() {
    let with = |retention: &str, second_type: &str| {
        linted(&[edited(&publisher("sales", &[&ORDER, &ORDER]), |catalog| {
            let product = product(catalog);
            product["retention"] = json!(retention);
            let second = &mut product["events"][1];
            (second["type"], second["version"]) = (json!(second_type), json!("2.0"));
        })])
    };
    let both = with("compacted", "com.acme.sales.e0");
    assert_eq!(errors(&both), ["compacted-majors"], "{both}");
    assert_says(&both, "majors 1, 2");
    assert_eq!(errors(&with("30d", "com.acme.sales.e0")), NONE);
    assert_eq!(errors(&with("compacted", "com.acme.sales.e1")), NONE);
}

#[test]
fn ordinary_topic_names_raise_nothing() {
    for topic in [
        "orders.events.v1",
        "orders.ready-to-ship",
        "orders.public.events",
        "orders.template",
        "orders.invoicing",
    ] {
        assert_finds(&on_topic(topic), &[], &[]);
    }
}

#[test]
fn a_proposal_needs_a_gate_at_its_executor() {
    assert_finds(&linted(&[support()]), &[], &["no-gate"]);
    assert_finds(
        &linted(&[support(), orders(), billing()]),
        &["no-gate"],
        &[],
    );
    let gated = edited(&billing(), |it| {
        it["consumers"][0]["executes"] = json!(["com.acme.credit.issue"])
    });
    assert_finds(&linted(&[support(), orders(), gated]), &[], &[]);
    let nameless = edited(&support(), |it| event(it)["action"] = Value::Null);
    assert!(errors(&linted(&[nameless])).contains(&"no-gate"));
}

#[test]
fn a_proposal_does_not_share_a_topic_with_a_fact() {
    let mixed = edited(&support(), |it| {
        list(&mut product(it)["events"]).push(event(&mut json!(orders())).take())
    });
    assert_eq!(errors(&linted(&[mixed])), ["proposals-beside-facts"]);
}
