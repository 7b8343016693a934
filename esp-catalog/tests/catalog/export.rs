//! From builders to a catalog, and from a catalog to its file and back.

use std::fs;
use std::process::Command;

use esp_catalog::Catalog;
use esp_core::{Action, Actor, Deployment, ErrorKind, Event, Producer, Product};
use esp_core::{ProposedAction, Retraction};
use esp_outbox::{Outbox, Page};
use serde_json::{Value, json};

use crate::shop::*;

fn json(catalog: &Catalog) -> Value {
    serde_json::from_str(&catalog.to_json()).unwrap()
}

#[test]
fn the_committed_catalogs_are_what_the_code_declares() -> Result<(), esp_core::Error> {
    orders().check_committed("tests/catalog/orders.json")?;
    billing().check_committed("tests/catalog/billing.json")
}

#[test]
fn a_catalog_says_what_was_declared_and_what_the_handlers_read() {
    let (orders, billing) = (json(&orders()), json(&billing()));
    let (product, consumer) = (&orders["products"][0], &billing["consumers"][0]);
    let event = &product["events"][0];
    for (found, expected) in [
        (&orders["context"]["contact"], json!("orders@example.com")),
        (&product["retention"], json!("30d")),
        (&product["partitions"], json!(3)),
        (&product["purposes"], json!(["billing", "fulfilment"])),
        (&product["max_lag"], json!("5s")),
        (&product["availability"], json!("99.9%")),
        (&product["authority"], json!("authoritative")),
        (&event["key"], json!("order_id")),
        (&event["rules"], json!(["The total is not negative."])),
        (&event["schema"]["fields"][2]["unit"], json!("grams")),
        (&billing["products"][0]["retention"], json!("compacted")),
        (&billing["products"][0]["authority"], json!("derived")),
        (
            &billing["products"][0]["derivation"]["from"][0]["source"],
            consumer["reads"][0]["source"].clone(),
        ),
        (&consumer["purpose"], json!("billing")),
        (&consumer["reads"][0]["schema"], event["schema"].clone()),
    ] {
        assert_eq!(*found, expected);
    }
}

/// Pays an order back.
#[derive(Action)]
#[action(executor = Billing, name = "com.acme.refund")]
struct Refund {
    #[action(subject, key)]
    order: i64,
    #[action(key)]
    case: String,
}

/// What support would like done.
#[derive(Product)]
#[product(owner = Support, topic = "proposals", ordered_by = "order", proposals)]
#[product(retention = "36h", classification = internal, readers("risk", "billing"))]
#[product(
    deprecated = "Use wishes.",
    sunset = "2030-06-30",
    clarification = "Shorter."
)]
struct Proposals;

/// Support would like an order paid back.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction, name = "com.acme.proposed", version = "1.0")]
struct Proposed(ProposedAction<Refund>);

/// What support has thought better of.
#[derive(Product)]
#[product(owner = Support, topic = "withdrawals", ordered_by = "order")]
#[product(retention = "forever", classification = internal)]
struct Withdrawals;

/// Support withdrew a proposal.
#[derive(Event)]
#[event(product = Withdrawals, class = Revision, name = "com.acme.withdrawn", version = "1.0")]
struct Withdrawn(Retraction<Proposed>);

#[test]
fn library_content_is_listed_with_its_action_and_its_original_in_any_order() {
    let producer = || Producer::<Support>::builder(&Deployment::new(), Actor::service("desk"));
    let both = producer().publishes::<Proposed>().publishes::<Withdrawn>();
    let catalog = Catalog::of::<Support>("desk", &[&both]).unwrap();
    let again = Catalog::of::<Support>("desk", &[&producer().publishes::<Withdrawn>(), &both]);
    assert_eq!(again.unwrap().to_json(), catalog.to_json());

    let products = &json(&catalog)["products"];
    let (proposed, withdrawn) = (&products[0]["events"][0], &products[1]["events"][0]);
    assert_eq!(products[0]["sunset"], "2030-06-30");
    assert_eq!(products[0]["retention"], "36h");
    assert_eq!(products[0]["readers"], json!(["billing", "risk"]));
    assert_eq!(proposed["action"]["key"], json!(["case", "order"]));
    assert_eq!(proposed["action"]["executor"]["name"], "billing");
    assert_eq!(
        withdrawn["revises"],
        json!({ "type": "com.acme.proposed", "major": 1 })
    );
    assert_eq!([&proposed["key"], &withdrawn["key"]], ["order", "order"]);
}

#[test]
fn another_contexts_producer_or_a_bad_name_is_refused() {
    let producer = order_producer(&Deployment::new());
    let error = Catalog::of::<Billing>("billing", &[&producer]).unwrap_err();
    assert!(error.to_string().contains("is not billing's"), "{error}");
    let error = Catalog::of::<OrderManagement>("my orders", &[&producer]).unwrap_err();
    assert!(error.to_string().contains("is not a name"), "{error}");
}

#[tokio::test]
async fn a_detached_outbox_reaches_no_database() {
    let error = Outbox::<sqlx::Sqlite>::detached()
        .parked(Page::first(1))
        .await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn a_file_reads_the_same_however_an_editor_saved_it() {
    let (folder, text) = (tempfile::tempdir().unwrap(), orders().to_json());
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
    for bytes in [
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
        windows.clone().into_bytes(),
    ] {
        let file = folder.path().join("catalog.json");
        fs::write(&file, bytes).unwrap();
        assert_eq!(Catalog::read(&file).unwrap().to_json(), text);
    }
}

#[test]
fn a_broken_file_is_refused_with_its_name_and_line() {
    let (folder, text) = (tempfile::tempdir().unwrap(), orders().to_json());
    let file = folder.path().join("catalog.json");
    for (good, bad, cause) in [
        (
            r#""esp_catalog": 1"#,
            &br#""esp_catalog": "1""#[..],
            "expected u32",
        ),
        (
            r#""retention""#,
            br#""retension""#,
            "unknown field `retension`",
        ),
        (r#""30d""#, br#""a while""#, "is not a duration"),
        (r#""30d""#, br#""30d 1ns""#, "whole milliseconds"),
        (r#""5s""#, br#""1500us""#, "whole milliseconds"),
        (r#""internal""#, br#""secret""#, "`restricted`"),
        (r#""99.9%""#, br#""101%""#, "is not a percentage"),
        (r#""1.0""#, br#""1""#, "is not a version"),
        (
            r#""topic": "orders"#,
            br#""topic": "../orders"#,
            "is not a name",
        ),
        (r#""partitions": 3"#, br#""partitions": 0"#, "nonzero"),
        ("midnight", b"minuit\xe9", "not UTF-8"),
    ] {
        let (before, after) = text.split_once(good).unwrap();
        fs::write(&file, [before.as_bytes(), bad, after.as_bytes()].concat()).unwrap();
        let error = Catalog::read(&file).unwrap_err().to_string();
        let place = format!("{}:{}:", file.display(), before.matches('\n').count() + 1);
        assert!(
            error.starts_with(&place) && error.contains(cause),
            "{place} {error}"
        );
    }

    let mut twice = json(&orders());
    let product = twice["products"][0].clone();
    twice["products"].as_array_mut().unwrap().push(product);
    for (text, cause) in [
        (twice.to_string(), "is listed twice"),
        (
            text.replace(r#""esp_catalog": 1"#, r#""esp_catalog": 2"#),
            "upgrade it",
        ),
        (
            text.replace(r#""type": "int""#, r#""type": "integer""#),
            "integer",
        ),
        (String::new(), ":1:1: "),
    ] {
        fs::write(&file, text).unwrap();
        let error = Catalog::read(&file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// Runs itself again, because only a process's own environment can ask for an update.
#[test]
fn a_stale_file_fails_until_it_is_updated_and_then_keeps_its_earlier_minors() {
    if let Some(file) = std::env::var_os("CATALOG_TO_UPDATE") {
        return at_minor(2).check_committed(file).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let absent = orders().check_committed(folder.path().join("absent.json"));
    assert!(
        absent
            .unwrap_err()
            .to_string()
            .contains("ESP_UPDATE_CATALOG=1")
    );
    let with_history = edited(&at_minor(1), |json| {
        let event = &mut json["products"][0]["events"][0];
        event["earlier"] = json!([{ "version": "1.0", "schema": event["schema"] }]);
    });
    let file = saved(&with_history, folder.path(), "catalog.json");
    at_minor(1).check_committed(&file).unwrap();
    let error = at_minor(2).check_committed(&file).unwrap_err().to_string();
    assert!(
        error.contains("- \"version\": \"1.1\",\n+ \"version\": \"1.2\","),
        "{error}"
    );

    let mut again = Command::new(std::env::current_exe().unwrap());
    again
        .arg("a_stale_file_fails_until")
        .env("CATALOG_TO_UPDATE", &file);
    assert!(
        again
            .env("ESP_UPDATE_CATALOG", "1")
            .output()
            .unwrap()
            .status
            .success()
    );

    at_minor(2).check_committed(&file).unwrap();
    let earlier = &json(&Catalog::read(&file).unwrap())["products"][0]["events"][0]["earlier"];
    assert_eq!(
        [&earlier[0]["version"], &earlier[1]["version"]],
        ["1.0", "1.1"]
    );
}

fn at_minor(minor: u32) -> Catalog {
    edited(&orders(), |json| {
        json["products"][0]["events"][0]["version"] = format!("1.{minor}").into();
    })
}
