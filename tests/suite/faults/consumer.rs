//! The consumer, on PostgreSQL and real Kafka.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use esp_core::transport::{Delivery, Progress, Range};
use esp_outbox::{Effect, HandlerError, Projection};
use tokio::sync::{Barrier, Notify, Semaphore};

use super::tap::consume_through;
use crate::contracts::*;
use crate::postgres::store::world::*;
use crate::wait::{until, within};

/// Subjects that share a partition, and one from the other.
const TOGETHER: [&str; 3] = ["a", "b", "c"];
const APART: &str = "d";

async fn log(world: &World, deposits: impl IntoIterator<Item = (&str, i64)>) {
    let deposits = deposits.into_iter().map(|(to, cents)| deposited(to, cents));
    world.send(world.sealed(deposits).await).await;
}

/// How many records the offsets of the consumer `c` have passed.
async fn passed(world: &World) -> i64 {
    let (group, topic) = (world.name("c"), world.name("movements"));
    let offsets = world.stack.committed(&group, &topic).await.unwrap();
    offsets.values().sum()
}

async fn assert_one_partition(world: &World) {
    let records = world.stack.records(&world.name("movements")).await.unwrap();
    assert!(records.iter().all(|(at, _)| at.partition() == 0));
}

fn counting() -> (Arc<AtomicUsize>, impl Fn(Delivery) -> Option<Delivery>) {
    let count = Arc::<AtomicUsize>::default();
    (count.clone(), move |delivery| {
        count.fetch_add(1, Relaxed);
        Some(delivery)
    })
}

/// The transport of a process that dies before it hears of any finished work.
struct Deaf;

impl Progress for Deaf {
    fn finish(&self, _: i64) {}

    fn is_revoked(&self) -> bool {
        false
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_kill_between_the_commit_and_the_offset_leaves_one_effect() {
    let world = World::new().await;
    log(&world, [("a", 1), ("a", 2), (APART, 1)]).await;
    let replica = || {
        world
            .consumer("c")
            .project(journal_deposit)
            .build()
            .unwrap()
    };
    let doomed = consume_through(&world.stack.kafka(), &replica(), |real| {
        let (record, position) = (real.record().clone(), real.position());
        Some(Delivery::new(record, position, Arc::new(Deaf)))
    });
    world.journal_reaches(3).await;
    doomed.kill().await;
    assert_eq!(passed(&world).await, 0);

    let successor = replica();
    let _running = world.consume(&successor);
    until("the offsets", async || passed(&world).await == 3).await;

    assert_eq!(successor.counts().duplicates, 3);
    assert_eq!(world.journal().await, ["a 1", "a 2", "d 1"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn an_effect_that_is_killed_after_its_call_repeats_it_under_the_same_key() {
    let world = World::new().await;
    log(&world, [("a", 1)]).await;
    let replica = |hangs| {
        let provider = world.pool.clone();
        let call = async move |_: &Envelope<Deposited>, cx: Effect<'_>| {
            note(&mut *provider.acquire().await?, cx.idempotency_key()).await?;
            if hangs {
                std::future::pending::<()>().await;
            }
            Ok::<_, HandlerError>(())
        };
        world.consume(&world.consumer("c").effect(call).build().unwrap())
    };
    let doomed = replica(true);
    world.journal_reaches(1).await;
    doomed.kill().await;

    let _successor = replica(false);
    until("the offset", async || passed(&world).await == 1).await;

    let [first, second] = world.journal().await.try_into().unwrap();
    assert_eq!(first, second);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_partition_lost_and_regained_in_mid_handler_has_one_effect_and_skips_nothing() {
    let world = World::new().await;
    log(&world, [("a", 1), ("a", 2), (APART, 1), (APART, 2)]).await;
    let (entered, release) = (Arc::new(Notify::new()), Arc::new(Semaphore::new(0)));
    let signals = (entered.clone(), release.clone());
    let stall = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        journal_deposit(event, cx).await?;
        signals.0.notify_one();
        signals.1.acquire().await.unwrap_err();
        Ok::<_, HandlerError>(())
    };
    let builder = world
        .consumer("c")
        .handler_deadline(Duration::from_secs(300));
    let consumer = builder.project(stall).build().unwrap();
    let kafka = world.stack.kafka().set("heartbeat.interval.ms", "200");
    let (delivered, tap) = counting();
    let _running = consume_through(&kafka, &consumer, tap);
    within("the handler", entered.notified()).await;
    until("all four", async || delivered.load(Relaxed) == 4).await;

    let taken = Arc::new(Notify::new());
    let taking = taken.clone();
    let idle = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    let rival = consume_through(&kafka, &idle, move |_| {
        taking.notify_one();
        None
    });
    within("the takeover", taken.notified()).await;
    rival.stop().await;
    until("the return", async || delivered.load(Relaxed) >= 6).await;
    assert_eq!(passed(&world).await, 0);

    release.close();
    let mut furthest = 0;
    until("the offsets", async || {
        let before = std::mem::replace(&mut furthest, passed(&world).await);
        assert!(before <= furthest && furthest <= world.journal().await.len() as i64);
        furthest == 4
    })
    .await;
    assert_eq!(world.journal().await, ["a 1", "a 2", "d 1", "d 2"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_handler_that_outlasts_the_poll_interval_keeps_its_partition() {
    let world = World::new().await;
    log(&world, [("a", 1), ("a", 2)]).await;
    let (has_begun, release) = (Arc::new(Notify::new()), Arc::new(Semaphore::new(0)));
    let signals = (has_begun.clone(), release.clone());
    let slow = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        if event.data().cents == 1 {
            signals.0.notify_one();
            let _ = signals.1.acquire().await;
        }
        journal_deposit(event, cx).await
    };
    let consumer = world.consumer("c").project(slow).build().unwrap();
    let kafka = (world.stack.kafka().max_in_flight(1, usize::MAX))
        .set("heartbeat.interval.ms", "200")
        .set("session.timeout.ms", "6000")
        .set("max.poll.interval.ms", "6000");

    let (delivered, tap) = counting();
    let _running = consume_through(&kafka, &consumer, tap);
    within("the handler", has_begun.notified()).await;
    let topic = world.name("movements");
    world.stack.await_eviction(&topic, 6000).await.unwrap();
    release.close();
    until("the offsets", async || passed(&world).await == 2).await;

    assert_eq!(world.journal().await, ["a 1", "a 2"]);
    assert_eq!(delivered.load(Relaxed), 2, "nothing came again");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_long_downstream_outage_is_a_pause_with_no_dead_letters() {
    const EVENTS: usize = 6;
    let world = World::new().await;
    let cents = 1..=EVENTS as i64 / 2;
    log(&world, cents.flat_map(|n| [("a", n), (APART, n)])).await;
    let (calls, is_back) = <(Arc<AtomicUsize>, Arc<AtomicBool>)>::default();
    let api = (calls.clone(), is_back.clone(), world.pool.clone());
    let call = async move |event: &Envelope<Deposited>, _: Effect<'_>| {
        api.0.fetch_add(1, Relaxed);
        if !api.1.load(Relaxed) {
            return Err(HandlerError::pause("the provider is down"));
        }
        Ok(note(&mut *api.2.acquire().await?, &line(event.data())).await?)
    };
    let consumer = world.consumer("c").retries(1, SOON).effect(call);
    let _running = world.consume(&consumer.build().unwrap());

    let exhausted = async || calls.load(Relaxed) > EVENTS;
    until("more failures than all events have attempts", exhausted).await;
    assert_eq!(
        (world.reasons("c").await, passed(&world).await),
        (vec![], 0)
    );
    is_back.store(true, Relaxed);

    let journal = world.journal_reaches(EVENTS).await;
    assert_eq!(journal, ["a 1", "a 2", "a 3", "d 1", "d 2", "d 3"]);
    assert_eq!(world.reasons("c").await, []);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_replay_whose_last_offset_is_a_transaction_marker_ends() {
    let world = World::new().await;
    let records = world.sealed([deposited("a", 1)]).await;
    world.stack.write_in_transaction(&records[0]).await.unwrap();
    until("the marker", async || !world.published().await.is_empty()).await;
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    let kafka = world.stack.kafka();

    let with_marker = Range::offsets([(world.name("movements"), 0, 0..2)]);
    for (name, range) in [("offsets", with_marker), ("all", Range::all())] {
        let replay = consumer.replay(&kafka, range).reconstruct(name);
        assert_eq!(within(name, replay).await.unwrap().counts.handled, 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn subjects_of_one_partition_run_in_parallel() {
    let world = World::new().await;
    log(&world, TOGETHER.map(|subject| (subject, 1))).await;
    assert_one_partition(&world).await;
    let all_running = Arc::new(Barrier::new(TOGETHER.len()));
    let meet = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        all_running.wait().await;
        journal_deposit(event, cx).await
    };
    let builder = world.consumer("c").max_events_per_transaction(1);

    let _running = world.consume(&builder.retries(1, SOON).project(meet).build().unwrap());

    assert_eq!(world.journal_reaches(3).await, ["a 1", "b 1", "c 1"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_retrying_subject_keeps_its_order_and_does_not_block_its_partition() {
    let world = World::new().await;
    log(&world, [("a", 1), ("a", 2), ("b", 1), ("b", 2)]).await;
    assert_one_partition(&world).await;
    let is_mended = Arc::<AtomicBool>::default();
    let mended = is_mended.clone();
    let handler = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        if line(event.data()) == "a 1" && !mended.load(Relaxed) {
            return Err(HandlerError::retry("not yet"));
        }
        journal_deposit(event, cx).await
    };
    let builder = world.consumer("c").retries(1000, SOON);
    let _running = world.consume(&builder.project(handler).build().unwrap());

    assert_eq!(world.journal_reaches(2).await, ["b 1", "b 2"]);
    assert_eq!(passed(&world).await, 0);
    is_mended.store(true, Relaxed);

    until("the offsets", async || passed(&world).await == 4).await;
    assert_eq!(world.journal().await, ["a 1", "a 2", "b 1", "b 2"]);
}
