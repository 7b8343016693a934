use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use esp_core::transport::{Bounds, Excerpt, History, Range};
use esp_core::{Actor, Error, ErrorKind, Event, Product};
use esp_outbox::{Authorisation, Consumer, HandlerError, Page, Projection};
use futures_util::{StreamExt, stream};

use super::world::*;
use crate::contracts::*;
use crate::log::deliver;
use crate::wait::until;

tests![
    a_replay_takes_only_the_offsets_and_subjects_of_its_range,
    progress_is_reported_from_nothing_to_the_end,
    a_mode_that_the_products_policy_omits_is_refused,
    a_live_consumer_cannot_be_reconstructed_or_analysed,
    a_rebuild_restores_state_and_leaves_the_groups_offsets_alone,
    a_rebuild_that_was_cut_off_resumes_under_its_name,
    a_replays_dead_letters_are_its_own,
    a_live_replay_is_recorded_and_does_only_what_was_never_done,
];

fn projector(world: &World, name: &str) -> Consumer<Db> {
    let consumer = world.consumer(name).project(journal_deposit);
    consumer.build().unwrap()
}

async fn log(world: &World, deposits: impl IntoIterator<Item = (&str, i64)>) {
    let deposits = deposits.into_iter().map(|(to, cents)| deposited(to, cents));
    world.send(world.sealed(deposits).await).await;
}

async fn empty_journal(world: &World) {
    let emptied = sqlx::query("DELETE FROM journal").execute(&world.pool);
    emptied.await.unwrap();
}

async fn a_replay_takes_only_the_offsets_and_subjects_of_its_range(world: World) {
    log(&world, [("a", 0), ("a", 1), ("a", 2), ("a", 3), ("b", 0)]).await;
    let (kafka, topic) = (world.stack.kafka(), world.name("movements"));
    let records = world.stack.records(&topic).await.unwrap();
    let first = records.iter().find(|(_, r)| r.key() == Some(b"a")).unwrap();
    let middle = Range::offsets([(topic, first.0.partition(), 1..3)]);
    let consumer = projector(&world, "c");

    let replay = consumer.replay(&kafka, middle);
    replay.reconstruct("middle").await.unwrap();
    assert_eq!(world.journal().await, ["a 1", "a 2"]);

    let replay = consumer.replay(&kafka, Range::all().subjects(["b"]));
    let replayed = replay.analyse("b").await.unwrap();
    assert_eq!(world.journal().await, ["a 1", "a 2", "b 0"]);
    assert_eq!((replayed.counts.handled, replayed.counts.skipped), (1, 4));
    assert_eq!(replayed.cut_short, []);
}

async fn progress_is_reported_from_nothing_to_the_end(world: World) {
    let accounts: Vec<_> = (0..501).map(|n| n.to_string()).collect();
    world.commit(accounts.iter().map(|a| deposited(a, 1))).await;
    let relay = world.relay();
    world.drained().await;
    relay.stop().await;
    let (kafka, consumer) = (world.stack.kafka(), projector(&world, "c"));
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = reports.clone();

    let replay = consumer.replay(&kafka, Range::all());
    let replay = replay.on_progress(move |at| seen.lock().unwrap().push((at.done, at.total)));
    replay.analyse("all").await.unwrap();

    assert_eq!(*reports.lock().unwrap(), [(0, 501), (500, 501), (501, 501)]);
}

/// Consents, which may be read again only to restore state.
#[derive(Product)]
#[product(owner = Accounts, topic = "consents", ordered_by = "account", replay("rebuild"))]
#[product(retention = "30d", classification = internal)]
struct Consents;

/// An account's holder consented.
#[derive(Event)]
#[event(product = Consents, class = StateChange, name = "test.consented", version = "1.0")]
struct Consented {
    #[event(subject)]
    account: String,
}

async fn a_mode_that_the_products_policy_omits_is_refused(world: World) {
    world.create_topic("consents").await;
    log(&world, [("a", 1)]).await;
    let consent = async |_: &Envelope<Consented>, _: Projection<'_, Db>| Ok(());
    let consumer = world.consumer("c").project(journal_deposit);
    let consumer = consumer.project(consent).build().unwrap();
    let kafka = world.stack.kafka();
    let replay = || consumer.replay(&kafka, Range::all());

    for error in [
        replay().reconstruct("r").await.unwrap_err(),
        replay().analyse("r").await.unwrap_err(),
        replay().simulate().await.unwrap_err(),
        replay().live(&operator()).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Forbidden, "{error}");
        assert!(error.to_string().contains("policy of consents"), "{error}");
    }
    assert_eq!(world.count("SELECT count(*) FROM esp_inbox").await, 0);
    assert_eq!(replay().rebuild("r").await.unwrap().counts.handled, 1);
}

async fn a_live_consumer_cannot_be_reconstructed_or_analysed(world: World) {
    log(&world, [("a", 1)]).await;
    let (kafka, consumer) = (world.stack.kafka(), projector(&world, "c"));
    deliver(&consumer, world.records("movements").await).await;
    let replay = || consumer.replay(&kafka, Range::all());

    for result in [replay().reconstruct("r").await, replay().analyse("r").await] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Config);
    }
    assert_eq!(world.journal().await, ["a 1"]);
}

async fn a_rebuild_restores_state_and_leaves_the_groups_offsets_alone(world: World) {
    log(&world, [("a", 1), ("b", 1)]).await;
    let (kafka, consumer) = (world.stack.kafka(), projector(&world, "c"));
    let running = world.consume(&consumer);
    until("both", async || consumer.counts().handled == 2).await;
    running.stop().await;
    let (group, topic) = (world.name("c"), world.name("movements"));
    let offsets = async || world.stack.committed(&group, &topic).await.unwrap();
    let before = offsets().await;
    log(&world, [("a", 2)]).await;
    empty_journal(&world).await;

    let replay = || consumer.replay(&kafka, Range::all());
    replay().rebuild("r").await.unwrap();
    replay().simulate().await.unwrap();
    replay().live(&operator()).await.unwrap();

    assert_eq!(world.journal().await, ["a 1", "a 2", "b 1"]);
    assert_eq!(before.values().sum::<i64>(), 2);
    assert_eq!(offsets().await, before);

    log(&world, [("a", 3)]).await;
    let _running = world.consume(&consumer);
    until("the newest", async || consumer.counts().handled == 3).await;
    assert_eq!(world.journal().await, ["a 1", "a 2", "a 3", "b 1"]);
}

/// A log that fails after its first record.
struct Failing<H>(H);

#[async_trait]
impl<H: History> History for Failing<H> {
    async fn read(&self, topics: &[String], bounds: &Bounds) -> Result<Excerpt, Error> {
        let mut excerpt = self.0.read(topics, bounds).await?;
        let failure = stream::iter([Err(Error::new(ErrorKind::Unavailable, "it went down"))]);
        excerpt.records = excerpt.records.take(1).chain(failure).boxed();
        Ok(excerpt)
    }
}

async fn a_rebuild_that_was_cut_off_resumes_under_its_name(world: World) {
    log(&world, [("a", 1), ("a", 2), ("a", 3)]).await;
    let (kafka, consumer) = (world.stack.kafka(), projector(&world, "c"));
    let failing = Failing(world.stack.kafka());

    let cut_off = consumer.replay(&failing, Range::all()).rebuild("r").await;
    assert_eq!(cut_off.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(world.journal().await, ["a 1"]);

    let resumed = consumer.replay(&kafka, Range::all()).rebuild("r").await;
    let counts = resumed.unwrap().counts;
    assert_eq!((counts.duplicates, counts.handled), (1, 2));
    assert_eq!(world.journal().await, ["a 1", "a 2", "a 3"]);

    empty_journal(&world).await;
    let anew = consumer.replay(&kafka, Range::all()).rebuild("other").await;
    assert_eq!(anew.unwrap().counts.handled, 3);
}

async fn a_replays_dead_letters_are_its_own(world: World) {
    log(&world, [("a", -1), ("a", 2), ("b", 1)]).await;
    let strict = async |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        if event.data().cents < 0 {
            return Err(HandlerError::reject("negative"));
        }
        journal_deposit(event, cx).await
    };
    let consumer = world.consumer("c").project(strict).build().unwrap();
    let kafka = world.stack.kafka();

    let replayed = consumer.replay(&kafka, Range::all()).rebuild("r").await;

    assert_eq!(replayed.unwrap().inbox, world.name("c/rebuild/r"));
    assert_eq!(
        world.reasons("c/rebuild/r").await,
        [Reason::Rejected, Reason::Held]
    );
    assert_eq!(world.reasons("c").await, []);
    assert_eq!(world.journal().await, ["b 1"]);
}

async fn a_live_replay_is_recorded_and_does_only_what_was_never_done(world: World) {
    log(&world, [("a", 1), ("a", 2), ("b", 1)]).await;
    let (kafka, consumer) = (world.stack.kafka(), projector(&world, "c"));
    let mut seen = world.records("movements").await;
    seen.retain(|record| read_deposit(record) == deposited("a", 1));
    deliver(&consumer, seen).await;
    let replay = || consumer.replay(&kafka, Range::all().subjects(["a"]));

    let blank = Authorisation::new(Actor::human("on-call"), " ");
    let refused = replay().live(&blank).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Invalid);
    assert_eq!(world.journal().await, ["a 1"]);

    let counts = replay().live(&operator()).await.unwrap().counts;
    assert_eq!((counts.duplicates, counts.handled), (1, 1));
    assert_eq!(world.journal().await, ["a 1", "a 2"]);
    let recorded = world.outbox.interventions(Page::first(9)).await.unwrap();
    let [entry] = recorded.try_into().unwrap();
    assert_eq!(
        [entry.operation, entry.actor, entry.reason],
        ["replay-live", "human:on-call", "the cause is mended"]
    );
    let range = r#"the whole log, for the subjects {"a"}"#;
    assert_eq!(entry.target, format!("{} over {range}", world.name("c")));
}
