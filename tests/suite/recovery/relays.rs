//! A relay that has rows in hand when the database goes back and gives their ids to others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use esp_core::transport::{Position, Publish, Record};
use esp_core::{Error, ErrorKind, EventRef};
use esp_outbox::Page;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::stage::*;

going_back![
    rows_that_reuse_the_ids_of_rows_in_flight_are_all_published_in_order,
    the_refusal_of_a_forgotten_row_parks_no_row_that_reuses_its_id,
    a_row_that_reuses_an_id_gets_no_receipt_but_its_own,
    a_relay_that_was_stopped_repeats_what_the_backup_holds_and_goes_on,
];

/// Deposits of fewer cents than this are the ones that the database forgets.
const SURVIVING: i64 = 10;

/// A publisher that keeps the forgotten deposits waiting.
struct Slow {
    kafka: Box<dyn Publish>,
    waiting: Arc<AtomicUsize>,
    released: CancellationToken,
    refuses: bool,
}

#[async_trait]
impl Publish for Slow {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        if (1..SURVIVING).contains(&read_deposit(record).cents) {
            self.waiting.fetch_add(1, SeqCst);
            self.released.cancelled().await;
            if self.refuses {
                return Err(Error::new(ErrorKind::Invalid, "it is too large"));
            }
        }
        self.kafka.publish(record).await
    }
}

/// Takes the database back under a relay that is sending rows of `a` and `b`. The broker answers
/// once the guard is dropped.
async fn forget_rows_in_flight(
    world: &World,
    server: &mut Server,
    refuses: bool,
) -> (Running, DropGuard) {
    let (waiting, released) = (Arc::<AtomicUsize>::default(), CancellationToken::new());
    let relay = world.outbox.relay(Slow {
        kafka: Box::new(world.stack.kafka().publisher().unwrap()),
        waiting: waiting.clone(),
        released: released.clone(),
        refuses,
    });
    let relay = Running::spawn(|stop| relay.keep_receipts(HOUR).run(stop));
    // So that the backup has the relay's leases.
    world.commit([deposited("first", 0)]).await;
    world.drained().await;
    let backup = server.backup();

    let forgotten = [("a", 1), ("b", 1), ("a", 2), ("b", 2), ("a", 3)];
    (world.commit(forgotten.map(|(account, cents)| deposited(account, cents)))).await;
    until("two sends", async || waiting.load(SeqCst) == 2).await;
    server.go_back(backup);
    (relay, released.drop_guard())
}

/// The first and the fourth take the id of a row of their own subject, and the last a new id.
async fn commit_survivors(world: &World) -> Vec<EventRef> {
    let (mut tx, mut events) = (world.pool.begin().await.unwrap(), Vec::new());
    for (account, cents) in [
        ("a", 11),
        ("c", 11),
        ("b", 11),
        ("b", 12),
        ("c", 12),
        ("a", 12),
    ] {
        let draft = world.accounts.event(deposited(account, cents));
        events.push(world.outbox.enqueue(&mut tx, draft).await.unwrap());
    }
    tx.commit().await.unwrap();
    events
}

async fn assert_survivors_are_published(world: &World) {
    let mut first_copies = Vec::new();
    for line in world.published().await {
        let cents: i64 = line.split_once(' ').unwrap().1.parse().unwrap();
        if cents >= SURVIVING && !first_copies.contains(&line) {
            first_copies.push(line);
        }
    }
    assert_eq!(
        first_copies,
        ["a 11", "a 12", "b 11", "b 12", "c 11", "c 12"]
    );
}

async fn rows_that_reuse_the_ids_of_rows_in_flight_are_all_published_in_order(
    world: World,
    mut server: Server,
) {
    let (relay, held) = forget_rows_in_flight(&world, &mut server, false).await;
    commit_survivors(&world).await;

    drop(held);
    world.drained().await;
    relay.stop().await;

    assert_survivors_are_published(&world).await;
}

async fn the_refusal_of_a_forgotten_row_parks_no_row_that_reuses_its_id(
    world: World,
    mut server: Server,
) {
    let (relay, held) = forget_rows_in_flight(&world, &mut server, true).await;
    commit_survivors(&world).await;

    drop(held);
    world.drained().await;
    relay.stop().await;

    let parked = world.outbox.parked(Page::first(10)).await.unwrap();
    let parked = Vec::from_iter(parked.iter().map(|row| line(&read_deposit(&row.record))));
    assert!(parked.is_empty(), "{parked:?} are parked");
    assert_survivors_are_published(&world).await;
}

async fn a_row_that_reuses_an_id_gets_no_receipt_but_its_own(world: World, mut server: Server) {
    let (relay, held) = forget_rows_in_flight(&world, &mut server, false).await;
    let events = commit_survivors(&world).await;

    drop(held);
    world.drained().await;
    relay.stop().await;

    let log = world.stack.records(&world.name("movements")).await.unwrap();
    for event in events {
        let [receipt] = (world.outbox.receipts(&event).await.unwrap().try_into()).unwrap();
        let (_, there) = log.iter().find(|(at, _)| *at == receipt.position).unwrap();
        assert_eq!(read_deposit(there), read_deposit(&receipt.record));
        assert_eq!(identity(there), event);
    }
}

async fn a_relay_that_was_stopped_repeats_what_the_backup_holds_and_goes_on(
    mut world: World,
    mut server: Server,
) {
    world.commit([deposited("a", 1)]).await;
    let backup = server.backup();
    world.commit([deposited("a", 2)]).await;
    let relay = world.relay();
    world.drained().await;
    relay.stop().await;

    server.go_back(backup);
    reopen(&mut world).await;
    world.commit([deposited("a", 11)]).await;
    let _relay = world.relay();
    world.drained().await;

    assert_eq!(world.published().await, ["a 1", "a 2", "a 1", "a 11"]);
}
