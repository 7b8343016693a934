//! Producers and consumers whose types differ.

use esp_core::{
    Actor, Data, ErrorKind, Event, Foreign, ForeignEvent, ForeignId, ForeignRecord, Json, OwnedBy,
    Producer,
};
use esp_outbox::{Effect, HandlerError, Projection};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of, records_of};
use crate::records::{RecordExt, bare};
use crate::wait::REGISTRY;

tests![
    an_event_with_a_symbol_that_the_reader_lacks_is_not_overtaken,
    a_readable_copy_takes_the_place_of_an_unreadable_one,
    a_subject_whose_type_is_sensitive_or_inexact_is_refused_at_start_up,
    an_unusable_trace_fails_nothing,
    a_foreign_topic_may_skip_tombstones_and_its_map_keys_stay_out_of_errors,
];

async fn producer<E: OwnedBy<Accounts>>(
    world: &World,
) -> Result<Producer<Accounts>, esp_core::Error> {
    let _turn = REGISTRY.lock().await;
    Producer::builder(&world.deployment, Actor::service("s"))
        .publishes::<E>()
        .start()
        .await
}

macro_rules! status_event {
    ($event:ident, $status:ident { $($symbol:ident),+ }) => {
        #[derive(Data, Debug)]
        #[data(name = "test.Status")]
        enum $status { $($symbol),+ }

        /// An account's status changed.
        #[derive(Event)]
        #[event(product = Movements, class = StateChange, name = "test.status", version = "1.0")]
        struct $event {
            #[event(subject)]
            account: String,
            status: $status,
        }
    };
}

async fn an_event_with_a_symbol_that_the_reader_lacks_is_not_overtaken(world: World) {
    status_event!(Older, Known { Open, Closed });
    status_event!(
        Newer,
        Status {
            Open,
            Closed,
            Frozen
        }
    );
    let (newer, mut records) = (producer::<Newer>(&world).await.unwrap(), Vec::new());
    for status in [Status::Open, Status::Frozen, Status::Closed] {
        records.push(
            record_of(newer.event(Newer {
                account: "a".into(),
                status,
            }))
            .await,
        );
    }
    let project = async |event: &Envelope<Older>, mut cx: Projection<'_, Db>| {
        Ok(note(cx.db(), &format!("{:?}", event.data().status)).await?)
    };

    deliver(
        &world.consumer("c").project(project).build().unwrap(),
        records,
    )
    .await;

    assert_eq!(world.journal().await, ["Open"]);
    assert_eq!(
        world.reasons("c").await,
        [Reason::IncompatibleSchema, Reason::Held]
    );
}

async fn a_readable_copy_takes_the_place_of_an_unreadable_one(world: World) {
    /// Money arrived, in a new sense.
    #[derive(Event)]
    #[event(product = Movements, class = StateChange, name = "test.deposited", version = "2.0")]
    struct Second {
        #[event(subject)]
        account: String,
    }
    let both =
        Producer::<Accounts>::builder(&world.deployment, Actor::service("s")).publishes::<Second>();
    let both = both.also_as(|new: &Second| deposited(&new.account, 1));
    let both = async { (REGISTRY.lock().await, both.start().await.unwrap()).1 }.await;
    let [new, old] = records_of(both.event(Second {
        account: "a".into(),
    }))
    .await
    .try_into()
    .unwrap();
    let project =
        async |_: &Envelope<Second>, mut cx: Projection<'_, Db>| Ok(note(cx.db(), "second").await?);
    let strict = world
        .deployment
        .clone()
        .limits(esp_core::Limits::default().max_record_bytes(10));
    let refusing = esp_outbox::Consumer::builder(world.name("c"), &world.outbox, &strict);
    deliver(&refusing.project(project).build().unwrap(), [new]).await;
    let consumer = world.consumer("c").project(project).build().unwrap();
    deliver(&consumer, [old]).await;
    assert_eq!(
        world.reasons("c").await,
        [Reason::TooLarge, Reason::UnsupportedVersion]
    );

    let id = world.letters("c").await[0].id;
    world
        .outbox
        .redrive_dead_letter(&world.name("c"), id, &operator())
        .await
        .unwrap();
    let _running = world.idle(&consumer);

    assert_eq!(world.journal_reaches(1).await, ["second"]);
    assert_eq!(world.reasons("c").await, []);
}

async fn a_subject_whose_type_is_sensitive_or_inexact_is_refused_at_start_up(world: World) {
    #[derive(Data)]
    struct Card(#[data(sensitive)] String);
    #[derive(Data)]
    struct Price(#[data(scale = 2)] rust_decimal::Decimal);
    macro_rules! refusal {
        ($type:ty $(, $newtype:ty)?) => {{
            $(impl std::fmt::Display for $newtype {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    self.0.fmt(f)
                }
            })?
            /// It has an odd subject.
            #[derive(Event)]
            #[event(product = Movements, class = StateChange, name = "test.odd", version = "1.0")]
            struct Odd {
                #[event(subject)]
                subject: $type,
            }
            let error = producer::<Odd>(&world).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Config);
            error.to_string()
        }};
    }

    assert!(refusal!(Card, Card).contains("it is sensitive"));
    assert!(refusal!(Price, Price).contains("a time or a decimal"));
    assert!(refusal!(chrono::DateTime<chrono::Utc>).contains("a time or a decimal"));
}

async fn an_unusable_trace_fails_nothing(world: World) {
    let traced = |parent: &str, state: &str| {
        record_of(
            world
                .accounts
                .event(deposited("a", 1))
                .trace(parent, Some(state.into())),
        )
    };
    let (stateless, broken) = (traced("00-trace", "").await, traced("\n", "state").await);

    assert_eq!(
        (
            stateless.header("ce_traceparent"),
            stateless.header("ce_tracestate")
        ),
        (Some("00-trace"), None)
    );
    assert_eq!(
        (
            broken.header("ce_traceparent"),
            broken.header("ce_tracestate")
        ),
        (None, None)
    );
}

async fn a_foreign_topic_may_skip_tombstones_and_its_map_keys_stay_out_of_errors(world: World) {
    #[derive(serde::Deserialize)]
    struct Cards {
        limits: std::collections::BTreeMap<String, i64>,
    }
    impl ForeignEvent for Cards {
        type Format = Json;
        const TOPIC: &'static str = "cards";
        const SKIP_TOMBSTONES: bool = true;

        fn identify(&self, _: &ForeignRecord<'_>) -> Option<ForeignId> {
            Some(ForeignId::new(self.limits.len(), "all"))
        }
    }
    let ignore = async |_: &Foreign<Cards>, _: Effect<'_>| Ok::<_, HandlerError>(());
    let consumer = world.consumer("c").effect(ignore).build().unwrap();
    let wrong = bare(&world.name("cards"), r#"{"limits": {"4111": "none"}}"#);

    deliver(&consumer, [wrong.with_value(None), wrong]).await;

    let [letter] = world.letters("c").await.try_into().unwrap();
    assert!(
        letter.refusal.detail().starts_with("field `limits.*`"),
        "{letter:?}"
    );
    assert_eq!(consumer.counts().skipped, 1);
}
