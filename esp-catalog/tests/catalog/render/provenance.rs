//! Derivation, grants, translation and whole products, in all that is rendered.

use esp_catalog::Catalog;
use esp_catalog::render::{RustSource, asyncapi};
use esp_core::__private::Subscriptions;
use esp_core::{Access, Actor, Classification, Context, Deployment, Envelope, ErrorKind};
use esp_core::{Event, Producer, Product};
use serde_json::{Value, json};

use super::codegen::assert_committed;
use super::insight as copies;
use super::site::site;
use crate::shop::{OrderPlaced, archive, edited, orders};

#[derive(Context)]
#[context(name = "insight", team = "Insight", contact = "insight@example.com")]
struct Insight;

/// How much each customer spends.
#[derive(Product)]
#[product(owner = Insight, topic = "spending", ordered_by = "customer", retention = "7d")]
#[product(classification = internal, derived_from(OrderPlaced), processing_version = "4")]
#[product(
    transformation = "Sums a year of orders.",
    quality = "Refunds are left out."
)]
#[product(authoritative_for("pricing", granted_by = "The \"data\" council"))]
#[product(authoritative_for("marketing", granted_by = "Sales"))]
struct Spending;

/// A year's total.
#[derive(Event)]
#[event(product = Spending, class = Observation, name = "com.acme.spending.summed", version = "1.0")]
struct Summed {
    #[event(subject)]
    customer: String,
}

/// Visits to a branch.
#[derive(Product)]
#[product(owner = Insight, topic = "visits", ordered_by = "customer", retention = "7d")]
#[product(classification = internal, translated_from("legacy.doors"))]
struct Visits;

/// A customer came in.
#[derive(Event)]
#[event(product = Visits, class = Observation, name = "com.acme.branch.visited", version = "1.0")]
struct Visited {
    #[event(subject)]
    customer: String,
}

fn insight() -> Catalog {
    let producer = Producer::<Insight>::builder(&Deployment::new(), Actor::service("insight"));
    let producer = producer.publishes::<Summed>().publishes::<Visited>();
    Catalog::of::<Insight>("insight", &[&producer]).unwrap()
}

#[test]
fn asyncapi_has_the_derivation_and_each_standing_that_an_event_may_have() {
    let channels = &asyncapi(&insight()).unwrap()["channels"];
    let derivation = json!({
        "from": [{"source": OrderPlaced::CONTRACT.product().source(), "type": "com.acme.order.placed"}],
        "transformation": "Sums a year of orders.",
        "processing_version": "4",
        "quality": "Refunds are left out.",
        "authoritative_for": [
            {"purpose": "marketing", "granted_by": "Sales"},
            {"purpose": "pricing", "granted_by": "The \"data\" council"},
        ],
    });
    assert_eq!(channels["spending"]["x-esp-derivation"], derivation);
    assert_eq!(
        channels["visits"]["x-esp-translated-from"],
        json!(["legacy.doors"])
    );
    let headers = &channels["visits"]["messages"]["com.acme.branch.visited.v1"]["headers"];
    assert_eq!(
        headers["properties"]["ce_espauthority"]["enum"],
        json!(["translated", "authoritative"])
    );
}

#[test]
fn a_reader_of_a_whole_product_receives_every_message_of_its_channel() {
    let document = asyncapi(&archive()).unwrap();
    let operation = &document["operations"]["receive:orders.lifecycle:keeper"];
    assert_eq!(operation["x-esp-authoritative-only"], true);
    assert_eq!(operation["messages"], Value::Null);
    assert_eq!(
        document["channels"]["orders.lifecycle"]["x-esp-source"],
        OrderPlaced::CONTRACT.product().source()
    );
}

#[test]
fn the_site_shows_how_a_product_is_made_and_who_takes_all_of_one() {
    let pages = site(&[orders(), insight(), archive()]);
    for (page, shown) in [
        ("insight/spending", "<code>com.acme.order.placed</code>"),
        ("insight/spending", "Sums a year of orders."),
        (
            "insight/spending",
            r#"Processing version</dt><dd class="declared">4<"#,
        ),
        ("insight/spending", "Refunds are left out."),
        ("insight/spending", "marketing, granted by Sales"),
        ("insight/visits", "<code>legacy.doors</code>"),
        ("insight/visits", r#"<span class="badge">translated<"#),
        ("order-management/orders.lifecycle", "<td>keeper<br>"),
        ("order-management/orders.lifecycle", "Every event"),
        (
            "order-management/orders.lifecycle",
            "authoritative events only",
        ),
    ] {
        assert!(
            pages[&format!("products/{page}.html")].contains(shown),
            "{shown} in {page}"
        );
    }
}

#[tokio::test]
async fn a_copy_is_authoritative_for_just_the_purposes_that_its_original_is() {
    fn admits<E: Event>(deployment: &Deployment, purpose: &str) -> Result<(), ErrorKind> {
        let mut subscriptions = Subscriptions::new(deployment);
        subscriptions.access(Access::new(purpose, Classification::Internal).authoritative_only());
        subscriptions.add::<Envelope<E>>();
        subscriptions.finish().map(drop).map_err(|it| it.kind())
    }
    assert_committed(
        &RustSource::from_catalogs(&[insight()], &[]).unwrap(),
        "insight.rs",
    );

    let stack = esp_testkit::Stack::embedded().await.unwrap();
    let deployment = Deployment::new().registry(stack.registry());
    let refused = Err(ErrorKind::Forbidden);
    for (purpose, expected) in [
        ("pricing", Ok(())),
        ("marketing", Ok(())),
        ("credit", refused),
    ] {
        assert_eq!(admits::<Summed>(&deployment, purpose), expected);
        assert_eq!(
            admits::<copies::SpendingSummed>(&deployment, purpose),
            expected
        );
        assert_eq!(
            admits::<copies::BranchVisited>(&deployment, purpose),
            refused
        );
    }
    assert_eq!(Visits::CONTRACT.terms(), copies::Visits::CONTRACT.terms());
}

#[test]
fn no_copy_is_made_that_would_have_more_authority_than_its_original() {
    let bare = edited(&insight(), |it| {
        it["products"][0]["derivation"] = Value::Null
    });
    let error = RustSource::from_catalogs(&[bare], &[])
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.starts_with("spending is said to be derived"),
        "{error}"
    );
}
