//! An intent is judged as a consumer is, and has no business with Kafka.

use esp_catalog::cluster::{Acls, Topology};
use esp_catalog::render::asyncapi;
use esp_core::{Access, Classification, Deployment};
use esp_outbox::Outbox;
use esp_outbox::archive::{Archive, Need};
use sqlx::Sqlite;

use super::*;
use crate::shop::{Billing, OrderPlaced};

fn assembling(service: &str, purpose: &str) -> Catalog {
    let intent = Archive::new(&Outbox::<Sqlite>::detached())
        .intent("issue-credit", &Deployment::new())
        .access(Access::new(purpose, Classification::Internal))
        .needs::<OrderPlaced>(Need::required());
    Catalog::of::<Billing>(service, &[&intent]).unwrap()
}

fn about_the_intent(catalogs: &[Catalog]) -> Vec<String> {
    let report = lint(catalogs, &Acceptances::default(), TODAY);
    let findings = report.findings().map(|it| format!("{it:?}"));
    findings.filter(|it| it.contains("issue-credit")).collect()
}

#[test]
fn an_intent_is_held_to_the_products_terms_and_is_broken_by_its_changes() {
    let found = about_the_intent(&[orders(), assembling("risk", "marketing")]);
    assert!(found.iter().any(|it| it.contains("marketing")), "{found:?}");

    let narrowed = orders_with(json!({"purposes": ["fulfilment"]}));
    let (known, accepted) = ([assembling("risk", "billing")], Acceptances::default());
    let report = check(&orders(), &narrowed, &known, &accepted, TODAY);
    assert!(report.to_string().contains("risk/issue-credit"), "{report}");
}

#[test]
fn an_intent_has_no_group_no_acl_and_no_operation() {
    let catalogs = [
        orders(),
        assembling("risk", "billing"),
        assembling("desk", "billing"),
    ];
    let listed = serde_json::to_value(&catalogs[1]).unwrap()["consumers"][0].take();
    assert_eq!(
        (&listed["intent"], &listed["reads"][0]["topic"]),
        (
            &json!(true),
            &serde_json::to_value(orders()).unwrap()["products"][0]["topic"]
        )
    );
    assert_eq!(about_the_intent(&catalogs), NONE);

    let acls = |catalogs: &[Catalog]| {
        let topology = Topology::new(catalogs, &Deployment::new()).unwrap();
        serde_json::to_value(Acls::new(&topology, &"User:{service}".parse().unwrap())).unwrap()
    };
    assert_eq!(acls(&catalogs), acls(&[orders()]));
    assert!(
        !asyncapi(&catalogs[1])
            .unwrap()
            .to_string()
            .contains("issue-credit")
    );
}
