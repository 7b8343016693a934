//! Limits hold on both sides at the same value, and can be moved.

use esp_core::class::Authored;
use esp_core::{Data, Event, Limits, OwnedBy, Reason};
use serde::{Deserialize, Serialize};

use super::desk::*;
use crate::contracts::*;
use crate::log::record_of;

#[derive(Data, Default, Serialize, Deserialize)]
#[data(name = "test.Link")]
struct Link {
    next: Option<Box<Link>>,
}

/// An account was linked to others.
#[derive(Event)]
#[event(product = Movements, class = StateChange, name = "test.linked", version = "1.0")]
struct Linked {
    #[event(subject)]
    account: String,
    chain: Link,
}

/// We saw an account's links.
#[derive(Event, Serialize, Deserialize)]
#[event(product = Signals, class = Observation, name = "test.links-seen", version = "1.0")]
struct LinksSeen {
    #[event(subject)]
    account: String,
    chain: Link,
}

/// With the event around it, this nests `depth` records.
fn chain(depth: usize) -> Link {
    (2..depth).fold(Link::default(), |link, _| Link {
        next: Some(link.into()),
    })
}

async fn depth_is_limited<E: OwnedBy<Accounts, Class: Authored>>(event: impl Fn(Link) -> E) {
    let desk = Desk::new().await;
    let allowing = |depth| {
        desk.deployment
            .clone()
            .limits(Limits::default().max_depth(depth))
    };
    for (limit, deployment) in [
        (5, allowing(5)),
        (64, desk.deployment.clone()),
        (100, allowing(100)),
    ] {
        let words = format!("limit of {limit}");
        let deepest = record_of(draft(&deployment, event(chain(limit))).await).await;
        open::<E>(&deployment, &deepest).await.unwrap();

        let error = draft(&deployment, event(chain(limit + 1)))
            .await
            .seal()
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("field `chain.") && error.contains(&words),
            "{error}"
        );

        let deeper = record_of(draft(&allowing(limit + 1), event(chain(limit + 1))).await).await;
        assert_says(
            &refusal::<E>(&deployment, &deeper).await,
            Reason::BadData,
            &words,
        );
    }
}

#[tokio::test]
async fn the_depth_of_avro_is_limited_and_adjustable() {
    depth_is_limited(|chain| Linked {
        account: "a".into(),
        chain,
    })
    .await;
}

#[tokio::test]
async fn the_depth_of_json_is_limited_and_adjustable() {
    depth_is_limited(|chain| LinksSeen {
        account: "[{".repeat(200),
        chain,
    })
    .await;
}

#[tokio::test]
async fn the_size_of_a_record_is_limited_to_the_byte_and_adjustable() {
    let desk = Desk::new().await;
    let allowing = |bytes| {
        desk.deployment
            .clone()
            .limits(Limits::default().max_record_bytes(bytes))
    };
    let large = || Deposited {
        memo: "x".repeat(1_500_000),
        ..deposited("a", 1)
    };
    let record = record_of(draft(&allowing(2_000_000), large()).await).await;
    let size = record.size();

    assert_eq!(
        record_of(draft(&allowing(size), large()).await)
            .await
            .size(),
        size
    );
    open::<Deposited>(&allowing(size), &record).await.unwrap();

    for (limit, deployment) in [
        (size - 1, allowing(size - 1)),
        (999_000, desk.deployment.clone()),
    ] {
        let words = format!("{limit} (`Limits::max_record_bytes`)");
        let error = draft(&deployment, large())
            .await
            .seal()
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("field `memo`") && error.contains(&words),
            "{error}"
        );
        assert_says(
            &refusal::<Deposited>(&deployment, &record).await,
            Reason::TooLarge,
            &words,
        );
    }
}

#[tokio::test]
async fn a_header_that_makes_a_record_too_large_is_named() {
    let deployment = esp_core::Deployment::new().limits(Limits::default().max_record_bytes(1200));
    let draft = draft(&deployment, scored("a", 0.5))
        .await
        .extension("note", "x".repeat(1000));
    let error = draft.seal().await.unwrap_err().to_string();
    assert!(
        error.ends_with("its largest part is the header `ce_note`"),
        "{error}"
    );
}

#[tokio::test]
async fn the_size_of_a_writers_schema_is_limited_and_adjustable() {
    let desk = Desk::new().await;
    let record = desk.record(deposited("a", 1)).await;
    desk.open::<Deposited>(&record).await.unwrap();

    let strict = desk
        .deployment
        .limits(Limits::default().max_schema_bytes(50));

    assert_says(
        &refusal::<Deposited>(&strict, &record).await,
        Reason::WrongSchema,
        "over `max_schema_bytes`",
    );
}
