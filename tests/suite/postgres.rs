//! PostgreSQL as the store suite's database, and what only PostgreSQL needs tested.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use esp_core::ErrorKind;
use esp_outbox::{Consumer, HandlerError, Outbox, Projection};
use esp_testkit::Stack;
use esp_torture::proxy::Proxy;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, PgPool};
use uuid::Uuid;

use super::store::world::*;
use crate::contracts::*;
use crate::log::deliver;
use crate::wait::until;

pub type Db = sqlx::Postgres;
/// The schema's name, which is also the `application_name` of its connections.
pub type Place = String;

pub const AGE_THE_INBOX: &str = "UPDATE esp_inbox SET handled_at = now() - interval '1 year'";
pub const AGE_THE_PROPOSALS: &str = "UPDATE esp_proposals SET updated_at = updated_at - interval '31 days', ended_at = ended_at - interval '31 days'";
pub const AGE_THE_LEASES: &str = "UPDATE esp_dead_letters SET due_at = due_at - interval '5 s'";
/// Copies the outbox's last row this many times.
pub const MULTIPLY: &str = "INSERT INTO esp_outbox (lane, topic, key, headers, value)
    SELECT lane, topic, key, headers, value FROM (SELECT * FROM esp_outbox ORDER BY id DESC LIMIT 1) last, generate_series(1, $1)";
pub const KEYLESS_TABLES: &str =
    "SELECT relname::text FROM pg_class t WHERE relkind = 'r' AND relname ^@ 'esp_'
    AND relnamespace = current_schema::regnamespace
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid AND indisprimary)";
pub const TABLES: &str = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema";
pub const JOURNAL: &str = "CREATE TABLE journal (n bigserial PRIMARY KEY, entry text)";

pub async fn stack() -> Stack {
    Stack::real().await.unwrap()
}

pub async fn empty_database() -> (PgPool, Place) {
    let url = std::env::var("DATABASE_URL").expect("DATABASE_URL: run scripts/test");
    let schema = format!("test_{}", Uuid::new_v4().simple());
    let options = url.parse::<PgConnectOptions>().unwrap();
    let options = options
        .application_name(&schema)
        .options([("search_path", &schema)]);
    let pool = PgPool::connect_with(options).await.unwrap();
    sqlx::query(AssertSqlSafe(format!("CREATE SCHEMA {schema}")))
        .execute(&pool)
        .await
        .unwrap();
    (pool, schema)
}

/// Waits until one of the world's connections is queued for a lock.
pub async fn someone_waits(world: &World) {
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE application_name = $1 AND wait_event_type = 'Lock'";
    let count = async || {
        sqlx::query_scalar::<_, i64>(waiting)
            .bind(&world.place)
            .fetch_one(&world.pool)
            .await
    };
    until("a lock wait", async || count().await.unwrap() > 0).await;
}

tests![
    a_row_that_commits_after_a_later_id_is_still_published,
    writers_of_one_subject_take_ids_in_commit_order,
    a_deadlock_between_two_enqueues_is_a_retryable_conflict,
    bulk_enqueues_in_opposite_orders_do_not_deadlock,
    a_handler_that_swallows_an_sql_error_is_not_counted_as_done,
    a_cut_connection_is_never_the_events_fault,
    a_statement_that_outlasts_its_handler_holds_up_no_other_subject,
    connections_that_go_silent_are_given_up,
    handlers_that_lock_the_same_rows_stop_sharing_and_finish,
    migrating_does_not_adopt_the_tables_of_another_schema,
];

async fn a_row_that_commits_after_a_later_id_is_still_published(world: World) {
    let _relay = world.relay();
    let mut slow = world.pool.begin().await.unwrap();
    world
        .outbox
        .enqueue(&mut slow, world.accounts.event(deposited("slow", 1)))
        .await
        .unwrap();

    world.commit([deposited("quick", 2)]).await;
    world.drained().await;
    assert_eq!(
        world.published().await,
        ["quick 2"],
        "an open transaction holds nobody up"
    );

    slow.commit().await.unwrap();
    world.drained().await;
    assert_eq!(world.published().await, ["quick 2", "slow 1"]);
}

async fn writers_of_one_subject_take_ids_in_commit_order(world: World) {
    let mut first = world.pool.begin().await.unwrap();
    world
        .outbox
        .enqueue(&mut first, world.accounts.event(deposited("a", 1)))
        .await
        .unwrap();

    let finish_first = async {
        someone_waits(&world).await;
        world
            .outbox
            .enqueue(&mut first, world.accounts.event(deposited("a", 2)))
            .await
            .unwrap();
        first.commit().await.unwrap();
    };
    tokio::join!(
        world.commit([deposited("a", 3), deposited("b", 1)]),
        finish_first
    );

    let _relay = world.relay();
    world.drained().await;
    assert_eq!(world.published().await, ["a 1", "a 2", "a 3", "b 1"]);
}

async fn a_deadlock_between_two_enqueues_is_a_retryable_conflict(world: World) {
    let both_hold_one = tokio::sync::Barrier::new(2);
    let write = async |first, second| {
        let mut tx = world.pool.begin().await.unwrap();
        world
            .outbox
            .enqueue(&mut tx, world.accounts.event(deposited(first, 1)))
            .await
            .unwrap();
        both_hold_one.wait().await;
        world
            .outbox
            .enqueue(&mut tx, world.accounts.event(deposited(second, 2)))
            .await
            .err()
    };

    let (one, other) = tokio::join!(write("a", "b"), write("b", "a"));

    let error = one.xor(other).expect("exactly one loses");
    assert_eq!(
        (error.kind(), error.is_retryable()),
        (ErrorKind::Conflict, true)
    );
}

async fn bulk_enqueues_in_opposite_orders_do_not_deadlock(world: World) {
    let events: Vec<_> = (0..200).map(|n| deposited(&format!("s{n}"), n)).collect();
    for _ in 0..20 {
        tokio::join!(
            world.commit(events.clone()),
            world.commit(events.iter().rev().cloned())
        );
    }
    assert_eq!(world.pending().await, 8000);
}

async fn a_handler_that_swallows_an_sql_error_is_not_counted_as_done(world: World) {
    let handler = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        note(cx.db(), &line(event.data())).await?;
        let _ = sqlx::query("SELECT 1 / $1")
            .bind(event.data().cents)
            .execute(cx.db())
            .await;
        Ok::<_, HandlerError>(())
    };
    let builder = world.consumer("c").max_transactions(1).retries(2, SOON);
    let consumer = builder.project(handler).build().unwrap();

    let events = [deposited("a", 1), deposited("b", 0), deposited("c", 1)];
    deliver(&consumer, world.sealed(events).await).await;

    assert_eq!(world.journal().await, ["a 1", "c 1"]);
    let [letter] = world.letters("c").await.try_into().unwrap();
    assert_eq!(letter.subject.as_deref(), Some("b"));
    assert!(
        letter.refusal.detail().contains("ignore an SQL error"),
        "{letter:?}"
    );
}

async fn a_cut_connection_is_never_the_events_fault(world: World) {
    let cut = Arc::new(AtomicBool::new(false));
    let handler = async move |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        note(cx.db(), &line(event.data())).await?;
        if !cut.swap(true, Ordering::Relaxed) {
            sqlx::query("SELECT pg_terminate_backend(pg_backend_pid())")
                .execute(cx.db())
                .await?;
        }
        Ok::<_, HandlerError>(())
    };
    let consumer = world
        .consumer("c")
        .retries(1, SOON)
        .project(handler)
        .build()
        .unwrap();

    deliver(&consumer, world.sealed([deposited("a", 1)]).await).await;

    assert_eq!(world.journal().await, ["a 1"]);
    assert_eq!(world.reasons("c").await, []);
}

async fn a_statement_that_outlasts_its_handler_holds_up_no_other_subject(world: World) {
    let handler = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        if event.data().cents == 25 {
            sqlx::query("SELECT pg_sleep(3600)")
                .execute(cx.db())
                .await?;
        }
        journal_deposit(event, cx).await
    };
    let builder = world
        .consumer("c")
        .handler_deadline(Duration::from_secs(2))
        .retries(1, SOON);

    let records = world
        .sealed((0..200).map(|n| deposited(&format!("s{n}"), n)))
        .await;
    deliver(&builder.project(handler).build().unwrap(), records).await;

    assert_eq!(
        (world.journal().await.len(), world.reasons("c").await),
        (199, vec![Reason::Exhausted])
    );
}

async fn connections_that_go_silent_are_given_up(world: World) {
    let direct = world.pool.connect_options();
    let proxy = Proxy::start(0, direct.get_port()).await.unwrap();
    let pool = sqlx::postgres::PgPoolOptions::new()
        .acquire_timeout(Duration::from_secs(2))
        .max_connections(4);
    let pool = pool
        .connect_with((*direct).clone().port(proxy.port))
        .await
        .unwrap();
    let outbox = Outbox::open(pool).await.unwrap();
    let silenced = Arc::new(AtomicBool::new(false));
    let failover = proxy.clone();
    let handler = async move |event: &Envelope<Deposited>, cx: Projection<'_, Db>| {
        journal_deposit(event, cx).await?;
        if !silenced.swap(true, Ordering::Relaxed) {
            failover.silence_open_connections();
        }
        Ok(())
    };
    let builder = Consumer::builder(world.name("c"), &outbox, &world.deployment).retries(1, SOON);
    let consumer = builder
        .handler_deadline(Duration::from_secs(5))
        .project(handler)
        .build()
        .unwrap();
    let publisher = world.stack.kafka().publisher().unwrap();
    let _running = (
        Running::spawn(|stop| outbox.relay(publisher).run(stop)),
        world.consume(&consumer),
    );

    world.commit([deposited("a", 1)]).await;
    world.journal_reaches(1).await;
    world.commit([deposited("a", 2)]).await;

    assert_eq!(world.journal_reaches(2).await, ["a 1", "a 2"]);
}

async fn handlers_that_lock_the_same_rows_stop_sharing_and_finish(world: World) {
    let totals =
        "CREATE TABLE totals AS SELECT n::bigint, 0::bigint AS total FROM generate_series(0, 6) n";
    sqlx::query(totals).execute(&world.pool).await.unwrap();
    let add = async |event: &Envelope<Deposited>, mut cx: Projection<'_, Db>| {
        let update = sqlx::query("UPDATE totals SET total = total + 1 WHERE n = $1 % 7");
        Ok(update
            .bind(event.data().cents)
            .execute(cx.db())
            .await
            .map(drop)?)
    };

    let records = world
        .sealed((0..1000).map(|n| deposited(&format!("s{n}"), n)))
        .await;
    deliver(
        &world
            .consumer("c")
            .retries(1, SOON)
            .project(add)
            .build()
            .unwrap(),
        records,
    )
    .await;

    assert_eq!(
        world.count("SELECT sum(total)::bigint FROM totals").await,
        1000
    );
}

async fn migrating_does_not_adopt_the_tables_of_another_schema(world: World) {
    let (own, schema) = empty_database().await;
    let path = [("search_path", format!("{schema},{}", world.place))];
    let pool = PgPool::connect_with((*own.connect_options()).clone().options(path))
        .await
        .unwrap();

    let error = esp_outbox::migrate(&pool).await.unwrap_err();

    assert!(
        error.kind() == ErrorKind::Config && error.to_string().contains(&world.place),
        "{error}"
    );
}
