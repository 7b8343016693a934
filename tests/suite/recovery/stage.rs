//! What the recovery tests share.

use esp_core::Error;
use esp_kafka::Kafka;
use esp_outbox::{Consumer, Outbox};
pub use esp_testkit::Stack;
use futures_util::FutureExt;
use sqlx::Pool;

pub use super::super::backend::empty_database;
pub use super::super::server::{Backup, REFUSE_BAD_ROWS, Server};
pub use super::super::store::gate::bank::*;
pub use super::broker::Group;
pub use crate::wait::{until, within};

/// What becomes of the service while its database goes back.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    KeptRunning,
    Stopped,
}

/// Between them they use both partitions of `movements`.
pub const ACCOUNTS: [&str; 4] = ["a", "b", "c", "d"];

/// Leaves the world with the pool and the outbox of a new process.
pub async fn reopen(world: &mut World) {
    let options = (*world.pool.connect_options()).clone();
    world.pool = Pool::connect_with(options).await.unwrap();
    world.outbox = Outbox::open(world.pool.clone()).await.unwrap();
}

/// The consumer `c`, which writes each deposit in the journal.
pub fn bookkeeper(world: &World) -> Consumer<Db> {
    let consumer = world.consumer("c").project(journal_deposit);
    consumer.build().unwrap()
}

pub fn consume_on(kafka: &Kafka, consumer: Consumer<Db>) -> Running {
    Running::spawn(|stop| kafka.consume(consumer, stop).map(Result::unwrap))
}

/// Starts a consumer that must fail, and gives a future of its error.
pub fn consume_to_failure(
    world: &World,
    consumer: Consumer<Db>,
) -> impl Future<Output = Error> + use<> {
    let consuming = world
        .stack
        .kafka()
        .consume(consumer, std::future::pending());
    let consuming = tokio::spawn(consuming);
    async { within("an error", consuming).await.unwrap().unwrap_err() }
}

/// Writes a deposit for each account straight to Kafka, as another service would.
pub async fn send_round(world: &World, cents: i64) {
    let deposits = ACCOUNTS.map(|account| deposited(account, cents));
    world.send(world.sealed(deposits).await).await;
}

/// The journal that these rounds leave.
pub fn rounds(all: &[i64]) -> Vec<String> {
    let of = |account| all.iter().map(move |cents| format!("{account} {cents}"));
    ACCOUNTS.into_iter().flat_map(of).collect()
}

/// The journal, once it has all of this round.
pub async fn journal_through(world: &World, round: i64) -> Vec<String> {
    until(&format!("round {round} in the journal"), async || {
        let journal = world.journal().await;
        rounds(&[round]).iter().all(|it| journal.contains(it))
    })
    .await;
    world.journal().await
}
