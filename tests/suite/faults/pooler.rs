//! A service whose every connection goes through PgBouncer in transaction mode.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use esp_outbox::{HandlerError, Outbox, Page, Projection};
use futures_util::future::join_all;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

use super::databases;
use crate::contracts::*;
use crate::postgres::store::world::*;
use crate::wait::until;

/// More than the pooler has for the server.
const CONNECTIONS: u32 = 16;

/// A world whose outbox is behind the pooler. Its `pool`, which only the test uses, is direct.
async fn pooled_world() -> World {
    let mut world = World::new().await;
    let name = databases::create(&world.pool).await;
    let direct = databases::address("DATABASE_URL", &name);
    world.pool = PgPool::connect_with(direct).await.unwrap();
    let journal = sqlx::query("CREATE TABLE journal (n bigserial PRIMARY KEY, entry text)");
    journal.execute(&world.pool).await.unwrap();

    let pooler = databases::address("ESP_TEST_PGBOUNCER_URL", &name).statement_cache_capacity(0);
    let pool = PgPoolOptions::new().max_connections(CONNECTIONS);
    let pool = pool.connect_with(pooler).await.unwrap();
    for migrated in join_all((0..4).map(|_| esp_outbox::migrate(&pool))).await {
        migrated.unwrap();
    }
    world.outbox = Outbox::open(pool).await.unwrap();
    world
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn writers_two_relays_a_consumer_and_a_redrive_work_through_pgbouncer() {
    let world = pooled_world().await;
    let is_mended = Arc::<AtomicBool>::default();
    let mended = is_mended.clone();
    let handler = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        if line(event.data()) == "s10 5" && !mended.load(Relaxed) {
            return Err(HandlerError::reject("not yet"));
        }
        journal_deposit(event, cx).await
    };
    let consumer = world.consumer("c").retries(1, SOON).project(handler);
    let consumer = consumer.build().unwrap();
    let _running = (world.relay(), world.relay(), world.consume(&consumer));
    let deposits = |subject| (0..20).map(move |n| deposited(&format!("s{subject}"), n));

    let write = async |subject| {
        for event in deposits(subject) {
            let mut tx = world.outbox.pool().begin().await.unwrap();
            let draft = world.accounts.event(event);
            world.outbox.enqueue(&mut tx, draft).await.unwrap();
            tx.commit().await.unwrap();
        }
    };
    join_all((10..22).map(write)).await;
    until("the held events", async || {
        world.letters("c").await.len() == 15
    })
    .await;
    is_mended.store(true, Relaxed);
    let (name, first) = (world.name("c"), world.letters("c").await[0].id);
    let redriven = world
        .outbox
        .redrive_dead_letter(&name, first, &operator())
        .await;
    redriven.unwrap();

    let expected: Vec<_> = (10..22).flat_map(deposits).map(|it| line(&it)).collect();
    assert_eq!(world.journal_reaches(expected.len()).await, expected);
    world.drained().await;
    let (mut seen, mut first_copies) = (HashSet::new(), world.published().await);
    first_copies.retain(|line| seen.insert(line.clone()));
    assert_eq!(first_copies, expected);
    let listening = "SELECT count(*) FROM esp_relays WHERE listens";
    assert_eq!(world.count(listening).await, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real servers: run scripts/test"]
async fn statements_outside_a_transaction_are_not_mixed_up_by_pgbouncer() {
    let world = pooled_world().await;
    let (outbox, page) = (&world.outbox, || Page::first(1));

    let list = async |_| {
        for _ in 0..20 {
            assert!(outbox.parked(page()).await.unwrap().is_empty());
            assert!(outbox.dead_letters("c", page()).await.unwrap().is_empty());
            assert!(outbox.interventions(page()).await.unwrap().is_empty());
        }
    };
    join_all((0..CONNECTIONS).map(list)).await;

    let sessions = "SELECT count(DISTINCT pid) FROM pg_stat_activity \
                    WHERE datname = current_database() AND pid <> pg_backend_pid()";
    assert!(world.count(sessions).await < outbox.pool().size().into());
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_pool_that_caches_statements_behind_pgbouncer_is_told_the_setting() {
    let world = pooled_world().await;
    let cached = (*world.outbox.pool().connect_options()).clone();
    let pool = PgPool::connect_lazy_with(cached.statement_cache_capacity(100));

    let errors = async || {
        let opened = join_all((0..CONNECTIONS).map(|_| Outbox::open(pool.clone()))).await;
        let errors = opened.into_iter().filter_map(Result::err);
        Vec::from_iter(errors.map(|it| it.to_string()))
    };
    until("an error that names the setting", async || {
        let names_it = |error: &String| error.contains("statement-cache-capacity=0");
        errors().await.iter().any(names_it)
    })
    .await;
}
