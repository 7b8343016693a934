//! Mistakes that no type can catch stop a service as it starts, and say how to mend them.

use esp_core::{
    Actor, Data, Deployment, Error, ErrorKind, Event, Foreign, ForeignEvent, ForeignId,
    ForeignRecord, Input, Json, Producer, ProducerBuilder, ProposedAction,
};
use esp_outbox::{Consumer, Effect, HandlerError};

use super::desk::Desk;
use super::versions::*;
use crate::contracts::*;
use crate::sqlite::store::world::*;

/// It holds two different records under one name.
#[derive(Event)]
#[event(product = Movements, class = StateChange, name = "test.clash", version = "1.0")]
struct Clash {
    #[event(subject)]
    account: String,
    numbers: Page<i64>,
    words: Page<String>,
}

#[derive(Data)]
#[data(name = "test.Page")]
struct Page<T> {
    items: Vec<T>,
}

/// A proposal in a fact's clothes.
#[derive(Event)]
#[event(product = Movements, class = Decision, name = "test.smuggled", version = "1.0")]
struct Smuggled {
    #[event(subject)]
    account: String,
    inside: Option<ProposedAction<Credit>>,
}

#[derive(serde::Deserialize)]
struct Legacy<const N: usize>;

impl<const N: usize> ForeignEvent for Legacy<N> {
    type Format = Json;
    const TOPIC: &str = "legacy";

    fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
        None
    }
}

#[track_caller]
fn assert_config(error: Error, words: &str) {
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    assert!(
        error.to_string().contains(words),
        "no {words:?} in: {error}"
    );
}

fn builder(deployment: &Deployment) -> ProducerBuilder<Accounts> {
    Producer::builder(deployment, Actor::service("accounts"))
}

#[tokio::test]
async fn each_mistake_of_a_producer_is_explained() {
    let desk = Desk::new().await;
    let good = || desk.deployment.clone();
    let cases = [
        (
            builder(&Deployment::new()).publishes::<Deposited>(),
            "test.deposited 1.0: it is written in Avro, which needs a registry: call `Deployment::registry`",
        ),
        (
            Producer::builder(&good(), Actor::service("")),
            "`actor` is empty",
        ),
        (
            builder(&good().origin("a\nb")),
            "`origin` contains a control character",
        ),
        (
            builder(&good().topic_prefix("eu/")).publishes::<Scored>(),
            r#""eu/signals" is not a Kafka topic name: use 1 to 249"#,
        ),
        (
            builder(&good().rename_topic("signals", "movements"))
                .publishes::<Deposited>()
                .publishes::<Scored>(),
            "would share the topic movements: give each its own",
        ),
        (
            builder(&good())
                .publishes::<SentV1>()
                .publishes::<SentV1_1>(),
            "both declare major version 1 of test.sent: change one's `name` or `version`",
        ),
        (
            builder(&good()).also_as(v2_as_v1),
            "SentV2>()` before `.also_as`",
        ),
        (
            builder(&good())
                .publishes::<SentV1>()
                .also_as(|_: &SentV1| v2("a", 0)),
            "test.sent 2.0 is not an earlier major version of test.sent 1.0",
        ),
        (
            builder(&good())
                .publishes::<SentV2>()
                .also_as(|_: &SentV2| deposited("a", 0)),
            "both need the same `name`",
        ),
        (
            builder(&good()).publishes::<Smuggled>(),
            "a fact cannot carry a proposal: refer to the proposal with an `EventRef`",
        ),
        (builder(&good()).publishes::<Clash>(), "test.Page"),
    ];
    for (builder, words) in cases {
        assert_config(builder.start().await.unwrap_err(), words);
    }
}

#[tokio::test]
async fn a_producer_that_cannot_reach_its_registry_may_try_again() {
    let desk = Desk::new().await;
    let start = || builder(&desk.deployment).publishes::<Deposited>().start();
    desk.registry.fail_next(503);

    let error = start().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(
        error
            .to_string()
            .starts_with("cannot start to publish test.deposited 1.0"),
        "{error}"
    );
    start().await.unwrap();
}

#[tokio::test]
async fn a_type_that_was_not_listed_is_named_when_it_is_published() {
    let producer = builder(&Deployment::new()).start().await.unwrap();
    let error = producer.event(scored("a", 0.5)).seal().await.unwrap_err();
    assert_config(error, "add `.publishes::<suite::contracts::Scored>()`");
}

async fn ignore<I: Input>(_: &I, _: Effect<'_>) -> Result<(), HandlerError> {
    Ok(())
}

#[tokio::test]
async fn each_mistake_of_a_consumer_is_explained() {
    let world = World::new().await;
    let good = || world.deployment.clone();
    let named = |name: &str| Consumer::builder(name, &world.outbox, &good());
    let on = |deployment| Consumer::builder("c", &world.outbox, &deployment);
    let deposits = ignore::<Envelope<Deposited>>;
    let (scores, legacy) = (ignore::<Envelope<Scored>>, ignore::<Foreign<Legacy<0>>>);
    let onto_movements =
        |topic| on(good().rename_topic(topic, world.name("movements"))).effect(deposits);
    let cases = [
        (
            on(good()),
            r#"cannot build the consumer "c": it has no handler"#,
        ),
        (
            named("").effect(deposits),
            "its name must be 1 to 255 bytes",
        ),
        (
            named(&"c".repeat(256)).effect(deposits),
            "its name must be 1 to 255 bytes",
        ),
        (named("a\0").effect(deposits), "with no control characters"),
        (
            on(Deployment::new()).effect(deposits),
            "test.deposited is written in Avro, which needs a registry: call `Deployment::registry`",
        ),
        (
            on(good().topic_prefix("eu/")).effect(deposits),
            r#""eu/movements" is not a Kafka topic name"#,
        ),
        (
            on(good()).effect(deposits).project(journal_deposit),
            "merge them, or use a second consumer",
        ),
        (
            on(good())
                .effect(ignore::<Envelope<SentV1_1>>)
                .upcast(v1_to_v2),
            "major version 1 of test.sent has two handlers or upcasters",
        ),
        (
            on(good()).effect(deposits).upcast(v1_to_v2),
            "SentV2`, which has no handler",
        ),
        (
            on(good()).upcast(|_: SentV2| v1("a", 0, 0)),
            "test.sent 2.0 is not an earlier major version of test.sent 1.0",
        ),
        (
            onto_movements("signals").effect(scores),
            "give each its own",
        ),
        (
            onto_movements("legacy").effect(legacy),
            "is a product's topic, so it is not foreign",
        ),
        (
            on(good())
                .effect(legacy)
                .effect(ignore::<Foreign<Legacy<1>>>),
            "give each its own `ForeignEvent::TYPE`",
        ),
        (on(good()).effect(ignore::<Envelope<Clash>>), "test.Page"),
    ];
    for (builder, words) in cases {
        assert_config(builder.build().unwrap_err(), words);
    }
}
