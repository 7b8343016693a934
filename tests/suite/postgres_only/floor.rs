//! A relay lists past the deleted rows, and past no row that is still to come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use esp_core::transport::Record;
use esp_core::{Error, ErrorKind};
use esp_outbox::Page;

use super::statistics::{on_one_connection, pages_read, rows_read, run};
use crate::contracts::*;
use crate::log::{Fate, Tampering};
use crate::postgres::backend::MULTIPLY;
use crate::postgres::store::world::*;
use crate::wait::until;

tests![
    a_row_that_commits_late_is_published_however_far_the_floor_has_risen,
    a_parked_row_goes_back_however_far_the_floor_has_risen,
    a_plan_from_when_the_outbox_was_empty_is_not_used_once_it_is_large,
    a_relay_gives_its_connection_back_when_no_more_events_come,
    ids_that_begin_again_after_a_truncate_are_published,
    ids_that_begin_again_after_a_restart_of_the_column_are_published,
];

const DEAD_ROWS: i64 = 20_000;

/// Leaves deleted rows that an open snapshot keeps, with ids below those of whatever comes next.
async fn bury_rows(world: &mut World) -> sqlx::Transaction<'static, Db> {
    world.outbox = on_one_connection(world).await;
    let mut snapshot = world
        .pool
        .begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ")
        .await
        .unwrap();
    sqlx::query("SELECT 1")
        .execute(&mut *snapshot)
        .await
        .unwrap();
    world.commit([deposited("dead", 0)]).await;
    let multiply = sqlx::query(MULTIPLY).bind(DEAD_ROWS);
    multiply.execute(&world.pool).await.unwrap();
    run(world, "DELETE FROM esp_outbox").await;
    snapshot
}

/// Publishes events until the relay no longer reads the dead rows for one.
async fn raise_the_floor(world: &World) {
    const LIVE_ROWS: &str = "SELECT count(*) FROM esp_outbox WHERE id > 20001";
    let publish_one = async || {
        let before = rows_read(world.outbox.pool(), "esp_outbox").await;
        world.commit([deposited("live", 1)]).await;
        until("the row", async || world.count(LIVE_ROWS).await == 0).await;
        rows_read(world.outbox.pool(), "esp_outbox").await - before
    };
    until("a cheap listing", async || publish_one().await < DEAD_ROWS).await;
}

/// Keeps the relay at work for as long as a relay with nothing in its way needs, twice over, to
/// raise its floor.
async fn give_the_floor_time_to_rise(world: &World) {
    for _ in 0..2 {
        world.commit([deposited("live", 1)]).await;
        world.drained().await;
        let mut unhindered = World::new().await;
        let _snapshot = bury_rows(&mut unhindered).await;
        let _relay = unhindered.relay();
        raise_the_floor(&unhindered).await;
    }
}

async fn of(world: &World, account: &str) -> Vec<String> {
    world.drained().await;
    let mut published = world.published().await;
    published.retain(|line| line.starts_with(account));
    published
}

async fn a_row_that_commits_late_is_published_however_far_the_floor_has_risen(world: World) {
    let _relay = world.relay();
    let mut slow = world.pool.begin().await.unwrap();
    let draft = world.accounts.event(deposited("slow", 1));
    world.outbox.enqueue(&mut slow, draft).await.unwrap();
    give_the_floor_time_to_rise(&world).await;

    slow.commit().await.unwrap();
    world.commit([deposited("slow", 2)]).await;

    assert_eq!(of(&world, "slow").await, ["slow 1", "slow 2"]);
}

async fn a_parked_row_goes_back_however_far_the_floor_has_risen(world: World) {
    let is_mended = Arc::<AtomicBool>::default();
    let mended = is_mended.clone();
    let refuse =
        move |record: &Record| match record.key() == Some(b"parked") && !mended.load(Relaxed) {
            true => Fate::Fail(Error::new(ErrorKind::Invalid, "too large")),
            false => Fate::Pass,
        };
    let _relay = world.relay_to(Tampering(world.stack.kafka().publisher().unwrap(), refuse));
    world.commit([deposited("parked", 1)]).await;
    give_the_floor_time_to_rise(&world).await;

    is_mended.store(true, Relaxed);
    let parked = world.outbox.parked(Page::first(1)).await.unwrap();
    world
        .outbox
        .redrive_parked(parked[0].id, &operator())
        .await
        .unwrap();
    world.commit([deposited("parked", 2)]).await;

    assert_eq!(of(&world, "parked").await, ["parked 1", "parked 2"]);
}

async fn begin_ids_again(mut world: World, statement: &str) {
    let snapshot = bury_rows(&mut world).await;
    let _relay = world.relay();
    raise_the_floor(&world).await;
    snapshot.commit().await.unwrap();

    run(&world, statement).await;
    world.commit([deposited("again", 1)]).await;
    let past_the_floor = "SELECT setval('esp_outbox_id_seq', 30000)";
    run(&world, past_the_floor).await;
    world.commit([deposited("again", 2)]).await;

    assert_eq!(of(&world, "again").await, ["again 1", "again 2"]);
}

async fn ids_that_begin_again_after_a_truncate_are_published(world: World) {
    begin_ids_again(world, "TRUNCATE esp_outbox RESTART IDENTITY").await;
}

async fn ids_that_begin_again_after_a_restart_of_the_column_are_published(world: World) {
    begin_ids_again(world, "ALTER TABLE esp_outbox ALTER id RESTART").await;
}

async fn a_plan_from_when_the_outbox_was_empty_is_not_used_once_it_is_large(mut world: World) {
    const PAGES: i64 = 1000;
    const NEWEST: &str =
        "SELECT FROM esp_outbox WHERE id = (SELECT last_value FROM esp_outbox_id_seq)";
    world.outbox = on_one_connection(&world).await;
    run(
        &world,
        "ALTER TABLE esp_outbox SET (autovacuum_enabled = off)",
    )
    .await;
    run(&world, "VACUUM ANALYZE esp_outbox").await;
    let _relay = world.relay();
    let publish_one = async || {
        let before = pages_read(world.outbox.pool(), "esp_outbox").await;
        world.commit([deposited("live", 1)]).await;
        // A prepared statement of the test's own would have such a plan too.
        let is_gone = async || {
            sqlx::raw_sql(NEWEST)
                .fetch_all(&world.pool)
                .await
                .unwrap()
                .is_empty()
        };
        until("the row", is_gone).await;
        pages_read(world.outbox.pool(), "esp_outbox").await - before
    };
    for _ in 0..10 {
        publish_one().await;
    }

    run(
        &world,
        &format!(
            "INSERT INTO esp_outbox (lane, topic, key, headers, value)
         SELECT n, '', '', '', repeat('x', 1800)::bytea FROM generate_series(1, {PAGES} * 4) n;
         DELETE FROM esp_outbox"
        ),
    )
    .await;

    until("a cheap listing", async || publish_one().await < PAGES).await;
}

async fn a_relay_gives_its_connection_back_when_no_more_events_come(world: World) {
    let _relay = world.relay();
    world.commit([deposited("a", 1)]).await;
    world.drained().await;

    let is_all_idle = async || world.pool.num_idle() == world.pool.size() as usize;
    until("every connection to be idle", is_all_idle).await;
}
