use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use esp_core::Producer;
use esp_core::transport::Range;
use esp_kafka::Publisher;
use esp_outbox::{Assessment, Consumer, Effect, HandlerError, Outbox, Projection, Reaction};
use esp_outbox::{Simulation, WouldHave};

use super::world::*;
use crate::contracts::*;
use crate::log::{deliver, record_of};
use crate::records::RecordExt;

tests![
    only_projections_run_unless_the_replay_is_live,
    a_projection_that_captured_an_outbox_or_a_publisher_is_refused,
    a_simulation_says_what_would_have_happened_and_leaves_nothing,
    a_simulation_undoes_a_failed_event_and_holds_back_its_subject,
];

/// Counts the calls of every handler but the projection.
struct Calls(Producer<Accounts>, Arc<AtomicUsize>);

/// Writes one event for each kind of handler, and gives a consumer with one handler of each kind.
async fn every_kind(world: &World, calls: &Arc<AtomicUsize>) -> Consumer<Db> {
    world.create_topic("signals").await;
    world.create_topic("proposals").await;
    let account = "b".into();
    let records = [
        record_of(world.accounts.event(deposited("a", 1))).await,
        record_of(world.accounts.event(Frozen { account })).await,
        record_of(world.accounts.event(scored("c", 0.5))).await,
        record_of(world.support.event(proposed("d", "case", 1))).await,
    ];
    world.send(records).await;
    let react = async |_: &Envelope<Scored>, mut cx: Reaction<'_, Db, Calls>| {
        cx.state().1.fetch_add(1, SeqCst);
        cx.emit(cx.state().0.event(deposited("c", 7)));
        Ok(note(cx.db(), "reacted").await?)
    };
    let assess = async |_: &Envelope<CreditProposed>, mut cx: Assessment<'_, Db, Calls>| {
        cx.state().1.fetch_add(1, SeqCst);
        Ok(note(cx.db(), "assessed").await?)
    };
    let effect = async |_: &Envelope<Frozen>, cx: Effect<'_, Calls>| {
        cx.state().1.fetch_add(1, SeqCst);
        Ok(())
    };
    let consumer = world.consumer("c").project(journal_deposit);
    let consumer = consumer.state(Calls(world.accounts.clone(), calls.clone()));
    let consumer = consumer.react(react).assess(assess).effect(effect);
    consumer.build().unwrap()
}

async fn only_projections_run_unless_the_replay_is_live(world: World) {
    let (kafka, calls) = (world.stack.kafka(), Arc::default());
    let consumer = every_kind(&world, &calls).await;
    let replay = || consumer.replay(&kafka, Range::all());

    for replayed in [
        replay().reconstruct("r").await,
        replay().analyse("r").await,
        replay().rebuild("r").await,
    ] {
        let counts = replayed.unwrap().counts;
        assert_eq!((counts.handled, counts.withheld), (1, 3));
    }
    assert_eq!((calls.load(SeqCst), world.pending().await), (0, 0));
    assert_eq!(world.journal().await, ["a 1"; 3]);

    for handled in [3, 0] {
        let replayed = replay().live(&operator()).await.unwrap();
        assert_eq!(replayed.counts.handled, handled);
        assert_eq!((calls.load(SeqCst), world.pending().await), (3, 1));
    }
}

async fn a_projection_that_captured_an_outbox_or_a_publisher_is_refused(world: World) {
    type Captured = (Producer<Accounts>, Outbox<Db>, Publisher);
    async fn smuggle(
        event: &Envelope<Deposited>,
        cx: Projection<'_, Db, Captured>,
    ) -> Result<(), HandlerError> {
        let (producer, outbox, publisher) = cx.state();
        let draft = producer.event(scored("a", 0.5));
        // The guard must outlast an await.
        tokio::task::yield_now().await;
        if event.data().account == "publisher" {
            draft.publish(publisher).await?;
        } else {
            let mut tx = outbox.pool().begin().await?;
            outbox.enqueue(&mut tx, draft).await?;
            tx.commit().await?;
        }
        Ok(())
    }
    world.create_topic("signals").await;
    let records = world.sealed([deposited("publisher", 1), deposited("outbox", 1)]);
    let records = records.await;
    world.send(records.clone()).await;
    let kafka = world.stack.kafka();
    let publisher = kafka.publisher().unwrap();
    let captured = (world.accounts.clone(), world.outbox.clone(), publisher);
    let consumer = world.consumer("c").state(captured).project(smuggle);
    let consumer = consumer.build().unwrap();
    let replay = || consumer.replay(&kafka, Range::all());

    for replayed in [
        replay().reconstruct("r").await,
        replay().analyse("r").await,
        replay().rebuild("r").await,
    ] {
        assert_eq!(replayed.unwrap().counts.dead_letters, 2);
    }
    assert_eq!(replay().simulate().await.unwrap().counts.dead_letters, 2);

    let letters: [_; 2] = world.letters("c/rebuild/r").await.try_into().unwrap();
    for letter in letters {
        assert!(letter.refusal.detail().contains("runs in a replay"));
    }
    assert_eq!(world.pending().await, 0);
    assert_eq!(world.records("signals").await.len(), 0);

    deliver(&consumer, records.into_iter().take(1)).await;
    assert_eq!(world.records("signals").await.len(), 1);
}

fn outline(simulation: &Simulation) -> Vec<String> {
    let outline = |would_have: &WouldHave| match would_have {
        WouldHave::Published(events) => {
            let events = events.iter().map(|e| line(&e.data().unwrap()));
            format!("publish {}", Vec::from_iter(events).join(", "))
        }
        WouldHave::Failed(refusal) => refusal.reason().to_string(),
        other => format!("{other:?}"),
    };
    let entries = simulation.entries.iter();
    entries.map(|entry| outline(&entry.would_have)).collect()
}

async fn assert_untouched(world: &World) {
    let rows = "SELECT (SELECT count(*) FROM journal) + (SELECT count(*) FROM esp_outbox) \
                + (SELECT count(*) FROM esp_inbox) + (SELECT count(*) FROM esp_dead_letters)";
    assert_eq!(world.count(rows).await, 0);
}

async fn a_simulation_says_what_would_have_happened_and_leaves_nothing(world: World) {
    let (kafka, calls) = (world.stack.kafka(), Arc::default());
    let consumer = every_kind(&world, &calls).await;

    let simulation = consumer.replay(&kafka, Range::all()).simulate().await;

    let simulation = simulation.unwrap();
    assert_eq!(outline(&simulation), ["RunEffect", "publish c 7"]);
    let counts = simulation.counts;
    assert_eq!((counts.handled, counts.withheld), (3, 1));
    assert_eq!(calls.load(SeqCst), 2, "the reaction and the assessment");
    let (entry, cause) = (&simulation.entries[1], &world.records("signals").await[0]);
    assert_eq!(entry.topic, cause.topic());
    assert_eq!(entry.event.as_ref().map(|e| e.id()), cause.header("ce_id"));
    assert_untouched(&world).await;
}

async fn a_simulation_undoes_a_failed_event_and_holds_back_its_subject(world: World) {
    async fn number(
        event: &Envelope<Scored>,
        mut cx: Reaction<'_, Db, Producer<Accounts>>,
    ) -> Result<(), HandlerError> {
        note(cx.db(), "scored").await?;
        if event.data().score < 0.0 {
            sqlx::query("SELECT * FROM absent").execute(cx.db()).await?;
        }
        let count = sqlx::query_scalar("SELECT count(*) FROM journal");
        let so_far = count.fetch_one(cx.db()).await?;
        cx.emit(cx.state().event(deposited(&event.data().account, so_far)));
        Ok(())
    }
    world.create_topic("signals").await;
    let score =
        async |account, score| record_of(world.accounts.event(scored(account, score))).await;
    let (first, last) = (score("a", 1.0).await, score("a", 1.0).await);
    let (failing, held) = (score("b", -1.0).await, score("b", 1.0).await);
    let forged = last.with("ce_espclass", "decision");
    let records = [first.clone(), failing, held, first, forged, last];
    world.send(records).await;
    let consumer = world.consumer("c").state(world.accounts.clone());
    let (kafka, consumer) = (world.stack.kafka(), consumer.react(number).build().unwrap());

    let simulation = consumer.replay(&kafka, Range::all()).simulate().await;

    let simulation = simulation.unwrap();
    assert_eq!(
        outline(&simulation),
        [
            "publish a 1",
            "exhausted",
            "held",
            "wrong-class",
            "publish a 2"
        ]
    );
    assert_eq!(simulation.counts.duplicates, 1);
    assert_untouched(&world).await;
}
