use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::transport::{Position, Publish, Record};
use esp_core::{Error, ErrorKind};
use esp_outbox::Page;
use tokio::sync::Semaphore;

use super::world::*;
use crate::contracts::*;
use crate::log::{Fate, Tampering};
use crate::wait::until;

tests![
    a_backlog_drains_in_order_for_each_subject,
    an_outage_is_waited_out_and_order_is_kept,
    a_send_with_an_unknown_result_is_repeated_before_its_successor,
    a_refused_row_is_parked_and_holds_back_only_its_subject,
    a_topic_that_fails_holds_up_no_other,
    beside_a_backlog_a_retry_and_a_late_commit_do_not_wait_for_a_poll,
    overlapping_relays_keep_first_copies_in_order,
    shutdown_settles_what_is_in_flight_and_leaves_the_rest,
    shutdown_ends_at_its_deadline_when_the_broker_never_answers,
];

fn down() -> Error {
    Error::new(ErrorKind::Unavailable, "the broker is down")
}

/// Interleaved deposits, and the lines that they should give.
fn backlog(subjects: i64, each: i64) -> (Vec<Deposited>, Vec<String>) {
    let event = |n| deposited(&format!("s{:03}", n % subjects), n / subjects);
    let events: Vec<_> = (0..subjects * each).map(event).collect();
    let mut sorted = events.clone();
    sorted.sort_by_key(|event| event.account.clone());
    (events, sorted.iter().map(line).collect())
}

async fn a_backlog_drains_in_order_for_each_subject(world: World) {
    let (events, expected) = backlog(250, 20);
    world.commit(events).await;
    let _relay = world.relay();
    world.drained().await;
    assert_eq!(world.published().await, expected);
}

async fn an_outage_is_waited_out_and_order_is_kept(world: World) {
    let failures = Arc::new(AtomicUsize::new(0));
    let (seen, back) = (failures.clone(), Arc::new(Semaphore::new(0)));
    let is_back = back.clone();
    let _relay = world.relay_to(Tampering(
        world.stack.kafka().publisher().unwrap(),
        move |_: &Record| {
            if is_back.is_closed() {
                return Fate::Pass;
            }
            seen.fetch_add(1, Relaxed);
            Fate::Fail(down())
        },
    ));

    world.commit([deposited("a", 1)]).await;
    until("several failures", async || failures.load(Relaxed) >= 4).await;
    world.commit([deposited("a", 2)]).await;
    back.close();

    world.drained().await;
    assert_eq!(world.published().await, ["a 1", "a 2"]);
}

async fn a_send_with_an_unknown_result_is_repeated_before_its_successor(world: World) {
    world.commit((1..=3).map(|n| deposited("a", n))).await;
    let sends = AtomicUsize::new(0);
    let _relay = world.relay_to(Tampering(
        world.stack.kafka().publisher().unwrap(),
        move |_: &Record| match sends.fetch_add(1, Relaxed) {
            1 => Fate::PassThenFail(down()),
            _ => Fate::Pass,
        },
    ));
    world.drained().await;
    assert_eq!(world.published().await, ["a 1", "a 2", "a 2", "a 3"]);
}

async fn a_refused_row_is_parked_and_holds_back_only_its_subject(world: World) {
    let large = |account| Deposited {
        memo: "x".repeat(20_000),
        ..deposited(account, 1)
    };
    world
        .commit([
            large("a"),
            deposited("a", 2),
            large("b"),
            deposited("b", 2),
            deposited("c", 1),
        ])
        .await;
    let strict = world
        .stack
        .kafka()
        .set("message.max.bytes", "10000")
        .set("batch.size", "10000");
    let relay = world.relay_to(strict.publisher().unwrap());
    world.drained().await;
    world.commit([deposited("a", 3), deposited("c", 2)]).await;
    world.drained().await;
    relay.stop().await;

    assert_eq!(world.published().await, ["c 1", "c 2"]);
    let [a, b] = world
        .outbox
        .parked(Page::first(10))
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(
        (read_deposit(&a.record), a.waiting, b.waiting),
        (large("a"), 2, 1)
    );
    assert!(a.reason.contains("message.max.bytes"), "{}", a.reason);

    world
        .outbox
        .redrive_parked(a.id, &operator())
        .await
        .unwrap();
    world
        .outbox
        .discard_parked(b.id, &operator())
        .await
        .unwrap();
    let _relay = world.relay();
    world.drained().await;
    assert_eq!(
        world.published().await,
        ["a 1", "a 2", "a 3", "b 2", "c 1", "c 2"]
    );
    let again = world.outbox.redrive_parked(a.id, &operator()).await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::NotFound);
    let done = world.outbox.interventions(Page::first(10)).await.unwrap();
    let done: Vec<_> = done
        .iter()
        .map(|done| (&*done.operation, &*done.actor))
        .collect();
    assert_eq!(
        done,
        [
            ("redrive-parked", "human:on-call"),
            ("discard-parked", "human:on-call")
        ]
    );
}

async fn a_topic_that_fails_holds_up_no_other(world: World) {
    let stuck = (0..10_000).map(|n| world.accounts.event(scored(&n.to_string(), 0.0)));
    let mut tx = world.pool.begin().await.unwrap();
    world.outbox.enqueue_all(&mut tx, stuck).await.unwrap();
    tx.commit().await.unwrap();
    world.commit([deposited("a", 1)]).await;

    let _relay = world.relay_to(Tampering(
        world.stack.kafka().publisher().unwrap(),
        |record: &Record| {
            if record.topic().ends_with("signals") {
                Fate::Fail(down())
            } else {
                Fate::Pass
            }
        },
    ));

    until("the other topic", async || world.pending().await == 10_000).await;
    assert_eq!(world.published().await, ["a 1"]);
}

async fn beside_a_backlog_a_retry_and_a_late_commit_do_not_wait_for_a_poll(world: World) {
    let stuck = (0..2000).map(|n| world.accounts.event(scored(&n.to_string(), 0.0)));
    let mut tx = world.pool.begin().await.unwrap();
    world.outbox.enqueue_all(&mut tx, stuck).await.unwrap();
    tx.commit().await.unwrap();
    world.commit([deposited("a", 1)]).await;

    let (tries, stuck_tries) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&stuck_tries);
    let fate = move |record: &Record| {
        let is_stuck = record.topic().ends_with("signals");
        counted.fetch_add(is_stuck.into(), Relaxed);
        match is_stuck || tries.fetch_add(1, Relaxed) < 3 {
            true => Fate::Fail(down()),
            false => Fate::Pass,
        }
    };
    let relay = world
        .outbox
        .relay(Tampering(world.stack.kafka().publisher().unwrap(), fate));
    let _relay = Running::spawn(|stop| relay.poll_interval(Duration::from_secs(3600)).run(stop));
    until("the retry", async || world.pending().await == 2000).await;

    // The relay is woken, and has listed again, before the row can be seen.
    let mut tx = world.pool.begin().await.unwrap();
    let late = world.accounts.event(deposited("a", 2));
    world.outbox.enqueue(&mut tx, late).await.unwrap();
    let before = stuck_tries.load(Relaxed);
    until("a listing", async || stuck_tries.load(Relaxed) > before).await;
    tx.commit().await.unwrap();
    until("the late row", async || world.pending().await == 2000).await;
    assert_eq!(world.published().await, ["a 1", "a 2"]);
}

async fn overlapping_relays_keep_first_copies_in_order(world: World) {
    let (events, expected) = backlog(20, 30);
    let relays = [world.relay(), world.relay(), world.relay()];
    for some in events.chunks(50) {
        world.commit(some.to_vec()).await;
    }
    world.drained().await;
    for relay in relays {
        relay.stop().await;
    }

    let mut seen = std::collections::HashSet::new();
    let mut published = world.published().await;
    published.retain(|line| seen.insert(line.clone()));
    assert_eq!(published, expected);
}

/// Counts each send, and lets it go on only with a permit.
struct Gated(esp_kafka::Publisher, Arc<(AtomicUsize, Semaphore)>);

#[async_trait]
impl Publish for Gated {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        self.1.0.fetch_add(1, Relaxed);
        self.1.1.acquire().await.unwrap().forget();
        self.0.publish(record).await
    }
}

async fn shutdown_settles_what_is_in_flight_and_leaves_the_rest(world: World) {
    world.commit([deposited("a", 1), deposited("a", 2)]).await;
    let gate = Arc::new((AtomicUsize::new(0), Semaphore::new(0)));
    let relay = world.outbox.relay(Gated(
        world.stack.kafka().publisher().unwrap(),
        gate.clone(),
    ));

    relay
        .run(async {
            until("a send", async || gate.0.load(Relaxed) == 1).await;
            gate.1.add_permits(2);
        })
        .await;

    assert_eq!(
        (world.published().await, world.pending().await),
        (vec!["a 1".into()], 1)
    );
}

async fn shutdown_ends_at_its_deadline_when_the_broker_never_answers(world: World) {
    world.commit([deposited("a", 1)]).await;
    let gate = Arc::new((AtomicUsize::new(0), Semaphore::new(0)));
    let relay = world.outbox.relay(Gated(
        world.stack.kafka().publisher().unwrap(),
        gate.clone(),
    ));

    let running = relay
        .shutdown_deadline(SOON)
        .run(until("a send", async || gate.0.load(Relaxed) == 1));
    crate::wait::within("the deadline", running).await;

    assert_eq!(world.pending().await, 1);
}
