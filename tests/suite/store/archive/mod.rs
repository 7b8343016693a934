//! The archive, and what its tests share.

mod chain;
mod erasure;
mod intake;
mod reading;
mod restores;
mod trace;

use esp_core::transport::Record;
use esp_core::{Actor, Event, OwnedBy, Producer, Revision};
use esp_outbox::Consumer;
use esp_outbox::archive::{Archive, Damage, Head, Policy};
use sqlx::AssertSqlSafe;

pub use super::gate::bank::*;
pub use crate::log::{deliver, record_of};
pub use crate::records::RecordExt;

pub const MOVEMENTS: &str = "urn:esp:accounts:movements";
pub const SIGNALS: &str = "urn:esp:accounts:signals";

/// A deposit was recorded wrongly.
#[derive(Event)]
#[event(product = Movements, class = Revision, name = "test.deposit-revised", version = "1.0")]
pub struct DepositRevised(pub Revision<Deposited>);

/// A consumer that archives every event of the accounts, and of the gate's flow.
pub fn archivist(world: &World, name: &str) -> Consumer<Db> {
    let consumer = (world.consumer(name))
        .archive::<Movements>(Policy::all())
        .archive::<Signals>(Policy::all())
        .archive::<Proposals>(Policy::all())
        .archive::<Rulings>(Policy::all())
        .archive::<Retractions>(Policy::all());
    consumer.build().unwrap()
}

/// Archives them one by one, so that their entries are in this order.
pub async fn keep(world: &World, records: impl IntoIterator<Item = &Record>) -> Archive<Db> {
    let consumer = archivist(world, "archive");
    for record in records {
        deliver(&consumer, [record.clone()]).await;
    }
    assert_eq!(world.reasons("archive").await, []);
    Archive::new(&world.outbox)
}

pub async fn deposits<const N: usize>(world: &World, each: [(&str, i64); N]) -> [Record; N] {
    let events = each.map(|(account, cents)| deposited(account, cents));
    world.sealed(events).await.try_into().unwrap()
}

pub async fn producer<E: OwnedBy<Accounts>>(world: &World) -> Producer<Accounts> {
    let builder = Producer::builder(&world.deployment, Actor::service("accounts"));
    let _turn = crate::wait::REGISTRY.lock().await;
    builder.publishes::<E>().start().await.unwrap()
}

/// Corrects a deposit to `cents`, or with none retracts it.
pub async fn revise(world: &World, deposit: &Record, cents: Option<i64>) -> Record {
    let (original, by) = (identity(deposit), Actor::human("auditor"));
    let account = read_deposit(deposit).account;
    let revision = match cents {
        Some(cents) => Revision::correct(original, deposited(&account, cents), "typo", &by),
        None => Revision::retract(original, &account, "bounced", &by),
    };
    let reviser = producer::<DepositRevised>(world).await;
    record_of(reviser.event(DepositRevised(revision))).await
}

/// A column of text.
async fn listed(world: &World, query: &'static str) -> Vec<String> {
    let rows = sqlx::query_scalar(query).fetch_all(&world.pool);
    rows.await.unwrap()
}

/// Changes the tables behind the archive's back.
pub async fn tamper(world: &World, statements: &str) {
    let statements = sqlx::raw_sql(AssertSqlSafe(statements));
    statements.execute(&world.pool).await.unwrap();
}

/// What verification finds, each with its place in the chain.
async fn damage(archive: &Archive<Db>, heads: &[Head]) -> Vec<(Damage, i64)> {
    let findings = archive.verify(heads).await.unwrap().findings;
    let placed = findings.iter().map(|it| (it.damage, it.position.unwrap()));
    placed.collect()
}
