//! Within a major version, any minor reads any other.

use esp_core::__private::Unopened;
use esp_core::{Event, Reason, Version};

use super::desk::*;
use super::versions::*;
use crate::contracts::*;
use crate::records::RecordExt;

#[tokio::test]
async fn an_older_minor_is_read_with_defaults() {
    let desk = Desk::new().await;
    let record = desk.record(v1("a", 100, 1)).await;

    let event = desk.open::<SentV1_1>(&record).await.unwrap();

    let expected = SentV1_1 {
        currency: "EUR".into(),
        account: "a".into(),
        cents: 100,
        fee: 1,
        reference: None,
    };
    assert_eq!(
        (event.data(), event.metadata().version()),
        (&expected, Version::new(1, 0))
    );
}

#[tokio::test]
async fn a_newer_minor_is_read_without_its_new_fields() {
    let desk = Desk::new().await;
    let newer = SentV1_1 {
        currency: "CHF".into(),
        account: "a".into(),
        cents: 100,
        fee: 1,
        reference: Some("rent".into()),
    };
    let record = desk.record(newer).await;

    let event = desk.open::<SentV1>(&record).await.unwrap();

    assert_eq!(
        (event.data(), event.metadata().version()),
        (&v1("a", 100, 1), Version::new(1, 1))
    );
}

#[tokio::test]
async fn json_minors_read_each_other() {
    /// An account was scored for risk.
    #[derive(Event, serde::Serialize, serde::Deserialize)]
    #[event(product = Signals, class = Observation, name = "test.scored", version = "1.4")]
    struct Newer {
        #[event(subject)]
        account: String,
        score: f64,
        model: Option<String>,
    }

    let desk = Desk::new().await;
    let newer = Newer {
        account: "a".into(),
        score: 0.5,
        model: Some("m".into()),
    };
    let read = desk.open::<Scored>(&desk.record(newer).await).await;
    assert_eq!(read.unwrap().data(), &scored("a", 0.5));

    let read = desk
        .open::<Newer>(&desk.record(scored("a", 0.25)).await)
        .await
        .unwrap();
    assert_eq!((read.data().score, &read.data().model), (0.25, &None));
}

#[tokio::test]
async fn a_minor_that_breaks_is_unreadable_but_keeps_its_identity() {
    let desk = Desk::new().await;
    let record = desk.record(v2("a", 100)).await.with("ce_espversion", "1.2");

    let outcome = desk.open::<SentV1>(&record).await;

    let Err(Unopened::Unreadable(identity, refusal)) = outcome else {
        panic!("{outcome:?}")
    };
    assert_eq!(Some(identity.event.id()), record.header("ce_id"));
    assert_says(&refusal, Reason::IncompatibleSchema, "cents");
}
