//! The text that catalogs give.

use std::path::Path;

use esp_catalog::Catalog;
use esp_catalog::render::RustSource;
use serde_json::{Value, json};

use super::bank;
use crate::shop::{edited, orders};

pub(super) const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/catalog/render");

/// The other tests compile and use the committed file.
#[track_caller]
pub(super) fn assert_committed(source: &RustSource, name: &str) {
    let file = Path::new(FIXTURES).join("generated").join(name);
    if std::env::var_os("ESP_UPDATE_GENERATED").is_some() {
        std::fs::write(&file, source.text()).unwrap();
    }
    let committed = std::fs::read_to_string(file).unwrap().replace("\r\n", "\n");
    assert!(
        committed == source.text(),
        "{name} is out of step: run this with ESP_UPDATE_GENERATED=1"
    );
}

fn generate(catalogs: &[Catalog], only: &[&str]) -> Result<String, String> {
    let only: Vec<_> = only.iter().map(ToString::to_string).collect();
    let source = RustSource::from_catalogs(catalogs, &only).map_err(|error| error.to_string())?;
    Ok(source.text().into())
}

fn orders_with(edit: impl FnOnce(&mut Value)) -> Result<String, String> {
    generate(
        &[edited(&orders(), |json| {
            edit(&mut json["products"][0]["events"][0])
        })],
        &[],
    )
}

#[test]
fn the_committed_copies_are_what_the_generator_writes() {
    let mut catalogs = bank::catalogs();
    let source = RustSource::from_catalogs(&catalogs, &[]).unwrap();
    assert_committed(&source, "bank.rs");
    let needs = [
        "chrono (serde)",
        "esp-avro",
        "esp-core",
        "rust_decimal (serde)",
        "serde (derive)",
        "uuid",
    ];
    assert_eq!(source.dependencies(), needs);

    let products = source
        .text()
        .matches("#[derive(esp_core::Product)]\n#[product(consume_only,");
    assert_eq!(
        (
            products.count(),
            source.text().matches("esp_core::Product").count()
        ),
        (5, 5)
    );
    catalogs.reverse();
    assert_eq!(generate(&catalogs, &[]).unwrap(), source.text());
}

#[test]
fn a_chosen_event_brings_only_what_it_needs() {
    let text = generate(&bank::catalogs(), &["com.acme.refund.withdrawn"]).unwrap();
    let structs = text
        .lines()
        .filter_map(|line| line.strip_prefix("pub struct "));
    let names: Vec<_> = structs
        .filter_map(|it| it.split([' ', ';', '(']).next())
        .collect();
    let expected = "Support SupportProposals SupportRetractions Payments RefundProposed RefundWithdrawn RefundIssue Money";
    assert_eq!(names.join(" "), expected);

    let error = generate(&[orders()], &["com.acme.order.lost"]).unwrap_err();
    assert_eq!(
        error,
        r#"these catalogs publish no "com.acme.order.lost", only com.acme.order.placed"#
    );
}

#[test]
fn an_action_that_no_catalog_proposes_is_declared_by_its_key() {
    let [.., risk] = bank::catalogs();
    let source = RustSource::from_catalogs(&[risk], &[]).unwrap();
    assert_committed(&source, "rulings.rs");
    let text = source.text();
    assert!(text.contains("No catalog proposes this action"), "{text}");
    let fields = "#[action(subject, key)]\n    pub payment: String,\n    #[action(key)]\n    pub line: String,\n}";
    assert!(text.contains(fields), "{text}");
}

#[test]
fn declared_text_becomes_neither_code_nor_a_doctest() {
    let meaning = "Placed.\r}\nfn x() {}\n\n```\npanic!()\n```\n\n    exit(1)\n> ~~~\n-      y()\n<b> \\[z] \u{202e}";
    let text = orders_with(|event| {
        event["meaning"] = meaning.into();
        event["clarification"] = "\")] fn y() {}\n".into();
    });
    let text = text.unwrap();
    let expected = r"/// Placed. }
/// fn x() {}
///
/// \`\`\`
/// panic!()
/// \`\`\`
///
/// exit(1)
/// > \~\~\~
/// - y()
/// \<b> \\\[z\] �
#[derive(";
    assert!(text.contains(expected), "{text}");
    assert!(
        text.contains(r#"clarification = "\")] fn y() {}\n")]"#),
        "{text}"
    );
}

#[test]
fn what_cannot_be_declared_is_refused_with_its_event() {
    let error = orders_with(|event| event["key"] = "total".into()).unwrap_err();
    assert!(
        error.starts_with("com.acme.order.placed 1.0: field `total`: it is the subject"),
        "{error}"
    );
    let error = orders_with(|event| event["key"] = "id".into()).unwrap_err();
    assert!(
        error.ends_with(r#"its subject is "id", and it has no such field"#),
        "{error}"
    );

    let error = orders_with(|event| {
        event["class"] = "revision".into();
        event["revises"] = json!({ "type": "com.acme.order.paid", "major": 2 });
    });
    assert!(
        error
            .unwrap_err()
            .contains("it needs major version 2 of com.acme.order.paid")
    );

    let rival = edited(&orders(), |json| json["context"]["name"] = "rival".into());
    assert!(
        generate(&[orders(), rival], &[])
            .unwrap_err()
            .starts_with("two products carry")
    );
    let idle = edited(&orders(), |json| json["products"] = json!([]));
    assert!(
        generate(&[idle], &[])
            .unwrap_err()
            .contains("publish nothing")
    );
}
