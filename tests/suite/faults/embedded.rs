//! Broker faults that only the embedded cluster can stage.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::Error;
use esp_core::transport::{Position, Publish, Record};
use esp_kafka::{Kafka, Publisher};
use futures_util::FutureExt;

use crate::contracts::*;
use crate::sqlite::store::world::*;
use crate::wait::until;

struct Counting(Publisher, Arc<AtomicUsize>);

#[async_trait]
impl Publish for Counting {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        let result = self.0.publish(record).await;
        self.1.fetch_add(result.is_err().into(), Relaxed);
        result
    }
}

/// A relay, and how many of its sends have failed.
fn counted_relay(world: &World, kafka: &Kafka) -> (Running, Arc<AtomicUsize>) {
    let failures = Arc::<AtomicUsize>::default();
    let publisher = Counting(kafka.publisher().unwrap(), failures.clone());
    (world.relay_to(publisher), failures)
}

#[tokio::test]
async fn nothing_is_given_up_in_an_outage_that_outlasts_every_timeout() {
    let world = World::new().await;
    let cluster = world.stack.test_cluster().unwrap();
    let kafka = cluster.kafka().set("delivery.timeout.ms", "1000");
    cluster.go_down().unwrap();
    let (_relay, failures) = counted_relay(&world, &kafka.set("retries", "1"));

    world.commit([deposited("a", 1)]).await;
    until("many timeouts", async || failures.load(Relaxed) >= 5).await;
    world.commit([deposited("a", 2), deposited("b", 1)]).await;
    assert_eq!(world.pending().await, 3);
    cluster.come_up().unwrap();

    world.drained().await;
    let mut first_copies = world.published().await;
    first_copies.dedup();
    assert_eq!(first_copies, ["a 1", "a 2", "b 1"]);
}

#[tokio::test]
async fn a_relay_goes_on_in_order_after_a_fatal_producer_error() {
    let world = World::new().await;
    let cluster = world.stack.test_cluster().unwrap();
    cluster.fail_next_write_fatally().unwrap();
    world.commit((1..=3).map(|n| deposited("a", n))).await;

    let (_relay, failures) = counted_relay(&world, &cluster.kafka());
    world.drained().await;

    assert_ne!(failures.load(Relaxed), 0);
    assert_eq!(world.published().await, ["a 1", "a 2", "a 3"]);
}

#[tokio::test]
async fn a_service_shuts_down_while_the_broker_is_gone_and_loses_nothing() {
    let world = World::new().await;
    let cluster = world.stack.test_cluster().unwrap();
    // Left alone, librdkafka would keep trying for longer than the test waits.
    let kafka = (cluster.kafka().set("session.timeout.ms", "300000"))
        .set("delivery.timeout.ms", "300000")
        .set("auto.commit.interval.ms", "300000")
        .shutdown_deadline(Duration::from_millis(500));
    let consumer = world
        .consumer("c")
        .project(journal_deposit)
        .build()
        .unwrap();
    let consuming = Running::spawn(|stop| kafka.consume(consumer, stop).map(Result::unwrap));
    let relay = world.outbox.relay(kafka.publisher().unwrap());
    let relaying = Running::spawn(|stop| relay.shutdown_deadline(SOON).run(stop));
    world.commit([deposited("a", 1)]).await;
    world.journal_reaches(1).await;
    world.drained().await;

    cluster.go_down().unwrap();
    world.commit([deposited("a", 2)]).await;
    tokio::join!(consuming.stop(), relaying.stop());

    assert_eq!(world.pending().await, 1);
}
