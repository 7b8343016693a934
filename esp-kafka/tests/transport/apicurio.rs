//! The client against a real registry.

use esp_core::ErrorKind;
use esp_core::registry::{SchemaId, SchemaLimits, SchemaRegistry};
use esp_kafka::Registry;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fixtures::{ID, avro, fetch, order, register, unique, until, variable};

fn url() -> String {
    variable("ESP_REGISTRY_URL")
        .trim_end_matches('/')
        .to_owned()
}

fn start() -> (Registry, String) {
    (Registry::new(url()).unwrap(), unique("topic"))
}

/// Registers as another team's client would. Apicurio answers 500 when two tests' writes race.
async fn post(subject: &str, body: Value) -> u32 {
    let url = format!("{}/subjects/{subject}/versions", url());
    let send = async || {
        reqwest::Client::new()
            .post(&url)
            .json(&body)
            .send()
            .await
            .unwrap()
    };
    until(async || !send().await.status().is_server_error()).await;
    let reply = send().await.error_for_status().unwrap();
    reply.json::<Value>().await.unwrap()["id"].as_u64().unwrap() as u32
}

/// A field that no other test has. Apicurio's in-memory store can stall on a lock when several
/// clients register one new text at once.
fn own_field() -> String {
    ID.replace("id", &unique("id").replace('-', "_"))
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn an_optional_field_is_accepted_under_backward() {
    let (registry, topic) = start();
    let id = own_field();
    let old = order(&[&id]);
    let new = order(&[
        &id,
        r#"{"name":"note","type":["null","string"],"default":null}"#,
    ]);
    let old_id = register(&registry, &topic, 1, &old).await.unwrap();
    let new_id = register(&registry, &topic, 1, &new).await.unwrap();

    assert_eq!(fetch(&registry, new_id).await.unwrap().json(), new.json());
    assert_eq!(register(&registry, &topic, 1, &old).await.unwrap(), old_id);
    assert_eq!(
        register(&registry.lookup_only(), &topic, 1, &new)
            .await
            .unwrap(),
        new_id
    );
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_breaking_minor_is_refused_though_the_default_is_none() {
    let default = reqwest::get(url() + "/config")
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(default.contains("NONE"), "{default}");
    let (registry, topic) = start();
    let id = own_field();
    register(&registry, &topic, 1, &order(&[&id]))
        .await
        .unwrap();

    let breaking = order(&[&id, r#"{"name":"total","type":"long"}"#]);
    let error = register(&registry, &topic, 1, &breaking).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("BACKWARD"), "{error}");
    register(&registry, &topic, 2, &breaking).await.unwrap();
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_url_with_a_path_works_with_or_without_a_trailing_slash() {
    for url in [url(), url() + "/"] {
        let (registry, schema) = (Registry::new(url).unwrap(), order(&[&own_field()]));
        let id = register(&registry, &unique("a/b c?"), 1, &schema)
            .await
            .unwrap();
        assert_eq!(fetch(&registry, id).await.unwrap().json(), schema.json());
    }
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn references_are_resolved() {
    let (registry, money) = start();
    post(
        &money,
        json!({ "schema": avro("Money", &[r#"{"name":"cents","type":"long"}"#]) }),
    )
    .await;
    let invoice = json!({
        "schema": avro("Invoice", &[r#"{"name":"total","type":"acme.Money"}"#]),
        "schemaType": "AVRO",
        "references": [{ "name": "acme.Money", "subject": money, "version": 1 }],
    });
    let id = post(&unique("invoice"), invoice).await;

    assert!(fetch(&registry, id).await.unwrap().json().contains("cents"));
}

// Any of these, taken for an outage, would let one record stop a consumer for good.
#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn an_id_that_can_never_resolve_is_not_found() {
    let (registry, _) = start();
    let numbers = [0, i32::MAX as u32, u32::MAX].map(SchemaId::Number);
    for id in numbers.into_iter().chain([SchemaId::Guid(Uuid::new_v4())]) {
        let error = registry
            .schema(id, &SchemaLimits::default())
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound, "{error:?}");
    }
}
