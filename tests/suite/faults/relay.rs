//! The relay, on PostgreSQL and real Kafka.

use esp_outbox::{Outbox, Page};
use sqlx::PgPool;

use super::databases::{self, run, variable};
use crate::contracts::*;
use crate::postgres::store::world::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn rows_pending_in_a_dump_are_published_after_the_restore_and_so_are_new_ones() {
    let mut world = World::new().await;
    let relay = world.relay();
    world.commit([deposited("a", 1)]).await;
    world.drained().await;
    // Its leases go into the dump too.
    relay.kill().await;
    world.commit([deposited("a", 2), deposited("b", 1)]).await;

    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("dump");
    let (dump, url) = (dump.to_str().unwrap(), variable("DATABASE_URL"));
    run("pg_dump", &["-Fc", "-n", &world.place, "-f", dump, &url]);
    let copy = databases::create(&world.pool).await;
    let separator = if url.contains('?') { '&' } else { '?' };
    let target = format!("{url}{separator}dbname={copy}");
    run("pg_restore", &["--exit-on-error", "-d", &target, dump]);

    let restored = (*world.pool.connect_options()).clone().database(&copy);
    world.pool = PgPool::connect_with(restored).await.unwrap();
    world.outbox = Outbox::open(world.pool.clone()).await.unwrap();
    assert_eq!(world.pending().await, 2);
    world.commit([deposited("a", 3), deposited("c", 1)]).await;
    let _relay = world.relay();
    world.drained().await;
    assert_eq!(world.published().await, ["a 1", "a 2", "a 3", "b 1", "c 1"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn a_row_that_the_broker_finds_too_large_is_parked_and_only_its_subject_waits() {
    let world = World::new().await;
    let limit = async |bytes| {
        let (topic, settings) = (world.name("movements"), [("max.message.bytes", bytes)]);
        let configured = world.stack.configure_topic(&topic, &settings);
        configured.await.unwrap();
    };
    limit("10000").await;
    let large = Deposited {
        memo: "x".repeat(20_000),
        ..deposited("a", 1)
    };
    // Enough of them that some share the large one's partition, and so its batch.
    let others: Vec<_> = (10..30).map(|n| deposited(&format!("s{n}"), n)).collect();
    let mut expected: Vec<_> = others.iter().map(line).collect();
    let subject = [large, deposited("a", 2), deposited("a", 3)];
    world.commit(subject.into_iter().chain(others)).await;

    let _relay = world.relay();
    world.drained().await;

    assert_eq!(world.published().await, expected);
    let parked = world.outbox.parked(Page::first(10)).await.unwrap();
    let [parked] = parked.try_into().unwrap();
    assert_eq!(parked.waiting, 2);
    assert!(parked.reason.contains("max.message.bytes"), "{parked:?}");

    limit("100000").await;
    let by = operator();
    world.outbox.redrive_parked(parked.id, &by).await.unwrap();
    world.drained().await;
    expected.splice(..0, ["a 1", "a 2", "a 3"].map(String::from));
    assert_eq!(world.published().await, expected);
}
