//! The AsyncAPI document, and what the official parser makes of it.

use std::process::Command;

use esp_catalog::Catalog;
use esp_catalog::render::asyncapi;
use serde_json::{Value, json};

use super::bank;
use crate::shop::{billing, edited, orders};

/// Billing, with a second consumer that reads fewer fields and a foreign topic too.
fn two_consumers() -> Catalog {
    edited(&billing(), |json| {
        let mut second = json["consumers"][0].clone();
        (second["name"], second["foreign_topics"]) =
            (json!("a/b ~ <c>"), json!(["legacy.payments"]));
        second["reads"][0]["schema"]["fields"]
            .as_array_mut()
            .unwrap()
            .truncate(1);
        json["consumers"].as_array_mut().unwrap().push(second);
    })
}

fn follow<'a>(document: &'a Value, reference: &Value) -> &'a Value {
    document
        .pointer(&reference["$ref"].as_str().unwrap()[1..])
        .unwrap()
}

#[test]
fn a_product_is_a_channel_that_its_service_sends_to() {
    let document = asyncapi(&orders()).unwrap();
    assert_eq!(
        document["info"]["contact"],
        json!({ "name": "Orders", "email": "orders@example.com" })
    );
    let operation = &document["operations"]["send:orders.lifecycle"];
    assert_eq!(operation["action"], "send");

    let channel = follow(&document, &operation["channel"]);
    assert_eq!(channel["address"], "orders.lifecycle");
    let configuration = json!({ "cleanup.policy": ["delete"], "retention.ms": 2_592_000_000_u64 });
    assert_eq!(
        channel["bindings"]["kafka"]["topicConfiguration"],
        configuration
    );
    assert_eq!(channel["bindings"]["kafka"]["partitions"], 3);
    assert_eq!(channel["x-esp-purposes"], json!(["billing", "fulfilment"]));
    assert_eq!(channel["x-esp-max-lag"], "5s");

    let message = follow(&document, &operation["messages"][0]);
    let headers = &message["headers"]["properties"];
    assert_eq!(
        headers["ce_source"]["const"],
        "urn:esp:order-management:orders.lifecycle"
    );
    assert_eq!(headers["ce_espclass"]["const"], "state-change");
    assert_eq!(
        message["x-esp-rules"],
        json!(["The total is not negative."])
    );
    assert_eq!(
        message["payload"]["schema"],
        json!(orders())["products"][0]["events"][0]["schema"]
    );
}

#[tokio::test]
async fn the_headers_that_are_described_are_those_that_are_written() {
    let stack = esp_testkit::Stack::embedded().await.unwrap();
    let deployment = esp_core::Deployment::new().registry(stack.registry());
    let payments = bank::payments(&deployment).start().await.unwrap();
    let event = bank::MadeV2 {
        id: uuid::Uuid::nil(),
        net: bank::Cents { cents: 1 },
        method: bank::Method::Cash,
    };
    let record = payments
        .event(event)
        .sequence(1)
        .sequence_epoch(1)
        .seal()
        .await
        .unwrap()
        .into_newest();

    let document = asyncapi(&bank::catalogs()[0]).unwrap();
    let own =
        &document["channels"]["payments.steps"]["messages"]["com.acme.payment.made.v2"]["headers"];
    let shared = follow(&document, &own["allOf"][0]);
    for name in shared["required"].as_array().unwrap() {
        assert!(
            record.headers().get(name.as_str().unwrap()).is_some(),
            "{name}"
        );
    }
    for (name, value) in record.headers().iter() {
        let (name, value) = (
            str::from_utf8(name).unwrap(),
            str::from_utf8(value.unwrap()).unwrap(),
        );
        assert!(shared["properties"][name].is_object(), "{name}");
        assert!(
            own["properties"][name]["const"]
                .as_str()
                .is_none_or(|it| it == value),
            "{name}"
        );
    }
}

#[test]
fn each_consumer_receives_with_its_own_group_and_schema() {
    let document = asyncapi(&two_consumers()).unwrap();
    for (consumer, fields) in [("invoicing", 4), ("a/b ~ <c>", 1)] {
        let operation = &document["operations"][format!("receive:orders.lifecycle:{consumer}")];
        assert_eq!(
            (&operation["action"], &operation["x-esp-purpose"]),
            (&json!("receive"), &json!("billing"))
        );
        assert_eq!(
            operation["bindings"]["kafka"]["groupId"]["enum"],
            json!([consumer])
        );
        let schema = &follow(&document, &operation["messages"][0])["payload"]["schema"];
        assert_eq!(schema["fields"].as_array().unwrap().len(), fields);
    }
    assert_eq!(
        document["channels"]["legacy.payments"],
        json!({ "address": "legacy.payments" })
    );
    let revenue = &document["channels"]["billing.revenue"];
    assert_eq!(
        revenue["bindings"]["kafka"]["topicConfiguration"],
        json!({ "cleanup.policy": ["compact"] })
    );
    assert_eq!(
        revenue["x-esp-derivation"]["from"][0]["source"],
        "urn:esp:order-management:orders.lifecycle"
    );
    assert_ne!(
        document["info"]["version"],
        asyncapi(&billing()).unwrap()["info"]["version"]
    );
}

#[test]
fn a_json_product_has_a_json_schema() {
    let document = asyncapi(&bank::catalogs()[0]).unwrap();
    let message =
        &document["channels"]["payments.terminals"]["messages"]["com.acme.terminal.used.v1"];
    assert_eq!(message["contentType"], "application/json");
    let used = follow(&document, &message["payload"]["allOf"][0]);
    assert_eq!(
        used["required"],
        json!(["terminalId", "total", "channel", "methods"])
    );
    assert_eq!(
        used["properties"]["at"]["oneOf"][1],
        json!({ "type": "string", "format": "date-time" })
    );
    let methods = &used["properties"]["methods"]["items"]["oneOf"];
    assert_eq!(
        (&methods[0]["const"], &methods[2]["properties"]),
        (&json!("Cash"), &json!({ "Voucher": { "type": "string" } }))
    );
}

#[test]
fn an_alias_from_another_namespace_is_an_extension() {
    let document = asyncapi(&bank::catalogs()[0]).unwrap();
    let message = &document["channels"]["payments.steps"]["messages"]["com.acme.payment.made.v1"];
    let schema = &message["payload"]["schema"];
    assert_eq!(schema["aliases"], json!(["done"]));
    assert_eq!(schema["x-esp-aliases"], json!(["com.acme.Paid"]));
}

#[test]
fn declared_text_and_defaults_stay_inert() {
    let catalog = edited(&bank::catalogs()[0], |json| {
        json["products"][0]["meaning"] = "<img src=x> [a](b)".into()
    });
    let document = asyncapi(&catalog).unwrap();
    let channel = &document["channels"]["payments.steps"];
    assert_eq!(channel["description"], r"\<img src=x> \[a\](b)");
    let fields = &channel["messages"]["com.acme.payment.made.v1"]["payload"]["schema"]["fields"];
    let quoted = fields
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["x-esp-default"].as_str());
    assert_eq!(
        Vec::from_iter(quoted),
        ["2", r##"{"$ref":"#/nowhere"}"##, "9223372036854775807"]
    );
}

/// The parser's complaints, or else its count of what it found.
fn official(document: &Value) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, document.to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/asyncapi/validate");
    let output = Command::new(script).arg(file.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    match output.status.code() {
        Some(0) => Ok(said),
        Some(3) => Err(said),
        _ => panic!(
            "the parser did not run: {}",
            String::from_utf8_lossy(&output.stderr)
        ),
    }
}

#[test]
#[ignore = "needs Node.js: run scripts/test"]
fn the_official_parser_accepts_every_document() {
    let [payments, support, risk] = bank::catalogs();
    let idle = edited(&orders(), |json| json["products"] = json!([]));
    for (catalog, found) in [
        (payments, "channels 2, operations 2, messages 5"),
        (support, "channels 2, operations 2, messages 2"),
        (risk, "channels 1, operations 1, messages 1"),
        (two_consumers(), "channels 3, operations 4, messages 3"),
        (idle, "channels 0, operations 0, messages 0"),
    ] {
        assert_eq!(official(&asyncapi(&catalog).unwrap()).as_deref(), Ok(found));
    }
}

#[test]
#[ignore = "needs Node.js: run scripts/test"]
fn the_official_parser_rejects_a_broken_document() {
    let channel = "/channels/orders.lifecycle";
    let field = format!("{channel}/messages/com.acme.order.placed.v1/payload/schema/fields/0/type");
    for (place, complaint) in [
        (field, "undefined type name"),
        (format!("{channel}/bindings/kafka/partitions"), "partitions"),
        ("/operations/send:orders.lifecycle/action".into(), "action"),
    ] {
        let mut document = asyncapi(&orders()).unwrap();
        *document.pointer_mut(&place).unwrap() = "broken".into();
        let said = official(&document).unwrap_err();
        assert!(said.contains(complaint), "{said}");
    }
}
