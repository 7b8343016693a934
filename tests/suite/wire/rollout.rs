//! While an event is published in two major versions, each consumer has one effect of it.

use esp_core::{Actor, Deployment, ErrorKind, Producer};

use super::versions::*;
use crate::contracts::Accounts;
use crate::log::{deliver, record_of, records_of};
use crate::records::RecordExt;
use crate::sqlite::store::world::*;
use crate::wait::{REGISTRY, until};

/// A `SentV1` goes out alone, and a `SentV2` in both majors.
async fn producer(deployment: &Deployment) -> Producer<Accounts> {
    let builder = Producer::builder(deployment, Actor::service("accounts"))
        .publishes::<SentV1>()
        .publishes::<SentV2>()
        .also_as(v2_as_v1);
    let _turn = REGISTRY.lock().await;
    builder.start().await.unwrap()
}

/// A projection that notes its name, the version on the wire and one field.
macro_rules! notes {
    ($name:literal, $event:ident . $field:ident) => {
        async |event: &Envelope<$event>, mut cx: esp_outbox::Projection<'_, Db>| {
            let entry = format!(
                "{} {} {}",
                $name,
                event.metadata().version(),
                event.data().$field
            );
            Ok(note(cx.db(), &entry).await?)
        }
    };
}

macro_rules! fleet {
    ($backend:ident, $(#[$attribute:meta])+) => {
        mod $backend {
            use super::super::versions::*;
            use super::{producer, until};
            use crate::$backend::store::world::*;

            $(#[$attribute])+
            async fn a_fleet_of_old_new_and_upcasting_consumers_has_one_effect_in_each() {
                let world = World::new().await;
                let producer = producer(&world.deployment).await;
                let fleet = [
                    ("old", world.consumer("old").project(notes!("old", SentV1.cents))),
                    ("new", world.consumer("new").project(notes!("new", SentV2.gross))),
                    ("up", world.consumer("up").project(notes!("up", SentV2.gross)).upcast(v1_to_v2)),
                    ("both", (world.consumer("both").project(notes!("both", SentV1.cents)))
                        .project(notes!("both", SentV2.gross))),
                ];
                let fleet = fleet.map(|(name, consumer)| (name, consumer.build().unwrap()));
                let mut tx = world.pool.begin().await.unwrap();
                let drafts = [101, 201].map(|gross| producer.event(v2("a", gross)));
                world.outbox.enqueue_all(&mut tx, drafts).await.unwrap();
                tx.commit().await.unwrap();
                let relay = world.relay();
                world.drained().await;
                relay.stop().await;
                // Every copy again, as after a relay's crash.
                world.send(world.records("movements").await).await;
                let records = world.records("movements").await.len() as u64;

                let running = fleet.each_ref().map(|(_, consumer)| world.consume(consumer));
                for (name, consumer) in &fleet {
                    until("every record", async || {
                        let n = consumer.counts();
                        n.handled + n.duplicates + n.skipped + n.dead_letters + n.held >= records
                    })
                    .await;
                    assert_eq!(world.reasons(name).await, [], "{name}");
                }
                for consumer in running {
                    consumer.stop().await;
                }

                assert!(records >= 8);
                assert_eq!(
                    world.journal().await,
                    [
                        "both 2.0 101", "both 2.0 201",
                        "new 2.0 101", "new 2.0 201",
                        "old 1.0 100", "old 1.0 200",
                        "up 2.0 101", "up 2.0 201",
                    ]
                );
            }
        }
    };
}

fleet!(sqlite, #[tokio::test]);
fleet!(
    postgres,
    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    #[ignore = "needs real servers: run scripts/test"]
);

#[tokio::test]
async fn the_copies_share_an_id_and_the_newest_goes_first() {
    let desk = super::desk::Desk::new().await;
    let producer = producer(&desk.deployment).await;

    let [new, old] = records_of(producer.event(v2("a", 101)))
        .await
        .try_into()
        .unwrap();

    assert_eq!(new.header("ce_id"), old.header("ce_id"));
    for (record, version) in [(new, "2.0"), (old, "1.0")] {
        assert_eq!(record.header("ce_espversion"), Some(version));
        assert_eq!(record.header("ce_espmajors"), Some("2,1"));
    }
    assert_eq!(
        desk.registry.subjects(),
        ["movements-test.sent-v1", "movements-test.sent-v2"]
    );
}

#[tokio::test]
async fn upcasters_chain() {
    let world = World::new().await;
    let producer = producer(&world.deployment).await;
    let mut records = records_of(producer.event(v1("a", 100, 5))).await;
    records.extend(records_of(producer.event(v2("a", 201))).await);
    let consumer = world.consumer("c").upcast(v2_to_v3).upcast(v1_to_v2);

    deliver(
        &consumer
            .project(notes!("c", SentV3.change))
            .build()
            .unwrap(),
        records,
    )
    .await;

    assert_eq!(world.journal().await, ["c 1.0 -105", "c 2.0 -201"]);
}

#[tokio::test]
async fn a_consumer_that_reads_no_major_stores_the_event_once_and_can_be_mended() {
    let world = World::new().await;
    let records = records_of(producer(&world.deployment).await.event(v2("a", 101))).await;
    let too_new = || world.consumer("c").project(notes!("c", SentV3.change));

    deliver(&too_new().build().unwrap(), records.clone()).await;

    let [letter] = world.letters("c").await.try_into().unwrap();
    assert_eq!(
        (letter.refusal.reason(), &letter.record),
        (Reason::UnsupportedVersion, &records[0])
    );
    assert!(world.journal().await.is_empty());

    let (name, by) = (world.name("c"), operator());
    world
        .outbox
        .redrive_dead_letter(&name, letter.id, &by)
        .await
        .unwrap();
    let _mended = world.idle(&too_new().upcast(v2_to_v3).build().unwrap());
    assert_eq!(world.journal_reaches(1).await, ["c 2.0 -101"]);
}

#[tokio::test]
async fn a_consumer_that_changes_between_the_two_copies_neither_loses_nor_repeats_the_event() {
    let world = World::new().await;
    let records = records_of(producer(&world.deployment).await.event(v2("a", 101))).await;
    let old = |name| world.consumer(name).project(notes!("old", SentV1.cents));
    let new = |name| world.consumer(name).project(notes!("new", SentV2.gross));

    for (before, after) in [
        (old("upcasts"), new("upcasts").upcast(v1_to_v2)),
        (new("rolled-back"), old("rolled-back")),
        (old("hasty"), new("hasty")),
    ] {
        deliver(&before.build().unwrap(), [records[0].clone()]).await;
        deliver(&after.build().unwrap(), [records[1].clone()]).await;
    }

    assert_eq!(world.journal().await, ["new 1.0 101", "new 2.0 101"]);
    assert_eq!(world.reasons("upcasts").await, []);
    assert_eq!(world.reasons("rolled-back").await, []);
    assert_eq!(world.reasons("hasty").await, [Reason::UnsupportedVersion]);
}

#[tokio::test]
async fn a_conversion_in_either_direction_must_keep_the_subject() {
    let world = World::new().await;
    let producer = Producer::<Accounts>::builder(&world.deployment, Actor::service("accounts"))
        .publishes::<SentV1>()
        .publishes::<SentV2>()
        .also_as(|_: &SentV2| v1("b", 0, 0));
    let producer = producer.start().await.unwrap();
    let error = producer.event(v2("a", 1)).seal().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains("changed the subject"), "{error}");

    let consumer = world.consumer("c").upcast(|_: SentV1| v2("b", 0));
    let consumer = consumer.project(notes!("c", SentV2.gross)).build().unwrap();
    deliver(&consumer, [record_of(producer.event(v1("a", 1, 0))).await]).await;
    assert_eq!(world.reasons("c").await, [Reason::Rejected]);
    assert!(world.journal().await.is_empty());
}
