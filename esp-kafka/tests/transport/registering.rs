//! Registering schemas and signing in, on the testkit's registry.

use std::sync::atomic::{AtomicUsize, Ordering};

use esp_core::ErrorKind;
use esp_core::registry::{Compatibility, Registration, SchemaRegistry};
use esp_kafka::{Registry, SubjectStrategy};
use esp_testkit::TestRegistry;

use crate::fixtures::{ID, fetch, order, register, unique};
use crate::logs;

pub(crate) async fn start() -> (TestRegistry, Registry) {
    let server = TestRegistry::start().await.unwrap();
    let client = Registry::new(server.url()).unwrap();
    (server, client)
}

#[tokio::test]
async fn each_strategy_names_its_subject_and_sets_its_level() {
    for (strategy, subject) in [
        (SubjectStrategy::default(), "orders-placed-v2"),
        (SubjectStrategy::TopicName, "orders-value"),
        (SubjectStrategy::RecordName, "acme.Order"),
        (SubjectStrategy::TopicRecordName, "orders-acme.Order"),
    ] {
        let (server, client) = start().await;
        let (client, schema) = (client.subject_strategy(strategy), order(&[ID]));
        let id = register(&client, "orders", 2, &schema).await.unwrap();

        assert_eq!(register(&client, "orders", 2, &schema).await.unwrap(), id);
        assert_eq!(server.subjects(), [subject]);
        assert_eq!(server.compatibility(subject).unwrap(), "BACKWARD");
    }
}

#[tokio::test]
async fn a_stricter_level_is_kept() {
    let ((server, client), schema) = (start().await, order(&[ID]));
    let strict = Registration::new(
        "orders",
        "placed",
        1,
        &schema,
        Compatibility::FullTransitive,
    );
    client.register(&strict).await.unwrap();
    register(&client, "orders", 1, &schema).await.unwrap();
    assert_eq!(
        server.compatibility("orders-placed-v1").unwrap(),
        "FULL_TRANSITIVE"
    );
}

#[tokio::test]
async fn nothing_is_registered_until_the_level_is_set() {
    let (server, client) = start().await;
    server.answer_next(200, r#"{"compatibilityLevel":"NONE"}"#);
    server.fail_next(403);
    let error = register(&client, "orders", 1, &order(&[ID]))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(server.subjects().is_empty());
}

#[tokio::test]
async fn a_write_that_loses_a_race_is_repeated() {
    let (server, client) = start().await;
    server.answer_next(200, r#"{"compatibilityLevel":"NONE"}"#);
    server.fail_next(500);
    server.fail_next(409);
    register(&client, "orders", 1, &order(&[ID])).await.unwrap();
    assert_eq!(
        server.compatibility("orders-placed-v1").unwrap(),
        "BACKWARD"
    );
}

#[tokio::test]
async fn a_subject_stays_text_in_urls() {
    let (server, client) = start().await;
    let topic = "a/../b c?d#e%2F\\é";
    register(&client, topic, 1, &order(&[ID])).await.unwrap();
    let subject = format!("{topic}-placed-v1");
    assert!(server.compatibility(&subject).is_some());
    assert_eq!(server.subjects(), [subject]);
}

#[tokio::test]
async fn lookup_only_finds_and_never_writes() {
    let (server, client) = start().await;
    let (client, schema) = (client.lookup_only(), order(&[ID]));
    let error = register(&client, "orders", 1, &schema).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("orders-placed-v1") && server.subjects().is_empty());

    let id = server.plant("orders-placed-v1", schema.json());
    assert_eq!(register(&client, "orders", 1, &schema).await.unwrap(), id);
    assert_eq!(server.compatibility("orders-placed-v1"), None);
}

#[tokio::test]
async fn a_password_is_sent_and_never_shown() {
    logs::capture();
    let (server, anonymous) = start().await;
    let secret = unique("secret");
    server.require_basic_auth("me", &format!("{secret}@/"));
    let id = server.plant("s", order(&[ID]).json());
    let refused = fetch(&anonymous, id).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unavailable);

    let in_url = server
        .url()
        .replace("://", &format!("://me:{secret}%40%2F@"));
    for client in [
        Registry::new(in_url).unwrap(),
        anonymous.basic_auth("me", format!("{secret}@/")),
    ] {
        fetch(&client, id).await.unwrap();
        server.answer_next(
            401,
            format!(r#"{{"error_code":401,"message":"not {secret}"}}"#),
        );
        let shown = format!("{client:?} {:?}", fetch(&client, id + 1).await.unwrap_err());
        assert!(!shown.contains(&secret), "{shown}");
    }
    assert_eq!(logs::line_with(&[&secret]), None);
}

#[tokio::test]
async fn a_bearer_token_is_static_or_fetched_afresh() {
    let (server, client) = start().await;
    server.require_bearer_token("token-2");
    let id = server.plant("s", order(&[ID]).json());
    fetch(&client.clone().bearer_token("token-2\n"), id)
        .await
        .unwrap();

    let calls = AtomicUsize::new(0);
    let client = client.bearer_token_from(move || {
        std::future::ready(match calls.fetch_add(1, Ordering::Relaxed) {
            0 => Err("the identity provider is down"),
            call => Ok(format!("token-{call}")),
        })
    });
    for _ in 0..2 {
        assert_eq!(
            fetch(&client, id).await.unwrap_err().kind(),
            ErrorKind::Unavailable
        );
    }
    fetch(&client, id).await.unwrap();
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    for url in [
        "",
        "me:hunter2@localhost:8081",
        "ftp://me:hunter2@localhost",
        "http://me:hunter2/x@localhost",
        "http://localhost:1/hunter2@localhost",
        "http://localhost/?key=hunter2",
    ] {
        let error = Registry::new(url).expect_err(url);
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}
