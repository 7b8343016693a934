//! How fast an idempotent consumer works through a topic.

mod by_hand;
pub(crate) mod effect;
pub(crate) mod gate;
pub(crate) mod ruler;
mod timed;

use std::sync::Arc;

use anyhow::Result;
use esp_bench_codec::order::{OrderLifecycle, OrderPlaced};
use esp_core::transport::Publish;
use esp_core::{Deployment, Envelope, Product};
use esp_outbox::{Consumer, ConsumerBuilder, HandlerError, Projection};
use esp_testkit::Stack;
use sqlx::{Postgres, Sqlite};

use self::timed::time;
use crate::Bench;
use crate::figure::{Figure, Goal};
use crate::orders::{Orders, SUBJECTS, SignedLifecycle, SignedOrder};
use crate::rounds::{Sample, alternate};
use crate::store::{CONNECTIONS, Engine, Store};
use crate::topics::Topics;
use crate::worker::{Task, Worker};

const EVENTS: u32 = 200_000;

#[derive(Debug, Clone, Copy)]
enum Side {
    OneByOne,
    Batch,
    Signed,
    OnSqlite,
    ByHand,
}

pub(crate) async fn beside_a_loop(bench: &Bench) -> Result<Vec<Figure>> {
    use Side::*;
    let (stack, events) = (&bench.stack, bench.events(EVENTS));
    let (mut topics, orders) = filled(bench, events).await?;
    topics.add::<SignedLifecycle>().await?;
    let signing = Orders::signed(&topics).await?;
    topics.fill(&signing, events / 2).await?;

    let run = async |side| {
        if let OnSqlite = side {
            let store = Store::<Sqlite>::create().await?;
            let sample = one_by_one(stack, &store, &orders.deployment, events).await?;
            return store.remove().await.map(|()| sample);
        }
        let store: Store = Store::create().await?;
        store.settle().await?;
        let sample = match side {
            ByHand => by_hand::run(&topics, &store, events / 4).await?,
            Batch => {
                let consumer = builder(&store, &orders.deployment).project_batch(insert_all);
                project(stack, &store, consumer, events).await?
            }
            Signed => {
                let consumer = builder(&store, &signing.deployment).project(insert_signed);
                project(stack, &store, consumer, events / 2).await?
            }
            OneByOne | OnSqlite => one_by_one(stack, &store, &orders.deployment, events).await?,
        };
        store.remove().await.map(|()| sample)
    };
    let sides = [OneByOne, ByHand, Batch, Signed, OnSqlite];
    let [each, hand, batch, signed, sqlite] = alternate(3, sides, run).await?;
    topics.remove().await?;

    let by_hand = "a hand-written loop";
    Ok(vec![
        Figure::new("consumer", &each.values, by_hand, &hand.values).goal(Goal::AtLeast(3.0)),
        Figure::new("consumer-batch", &batch.values, by_hand, &hand.values)
            .goal(Goal::AtLeast(8.0)),
        Figure::new("consumer-signed", &signed.values, "unsigned", &each.values)
            .goal(Goal::AtLeast(0.6)),
        Figure::new(
            "consumer-sqlite",
            &sqlite.values,
            "PostgreSQL",
            &each.values,
        ),
    ])
}

pub(crate) async fn with_a_larger_inbox(bench: &Bench) -> Result<Vec<Figure>> {
    // Ids in the form and order of the past day's UUIDv7s.
    const MARK: &str = "INSERT INTO esp_inbox (consumer, source, event_id, recorded_at, handled_at)
        SELECT $1, $2, (lpad(to_hex((extract(epoch FROM time) * 1000)::bigint), 12, '0')
            || left(md5(n::text), 20))::uuid::text, time, time
        FROM generate_series(1, $3) n, LATERAL (SELECT now() - interval '1 day' * (1 - n::float / ($3 + 1))) t (time)";
    let events = bench.events(EVENTS);
    let (topics, _) = filled(bench, events).await?;
    let run = async |marks: u32| {
        let store: Store = Store::create().await?;
        let mark = sqlx::query(MARK)
            .bind(&store.name)
            .bind(OrderLifecycle::CONTRACT.source());
        mark.bind(i64::from(marks)).execute(store.pool()).await?;
        // An inbox that took a day to fill has been vacuumed on the way.
        store.run("VACUUM ANALYZE esp_inbox").await?;
        store.settle().await?;
        in_own_process(&topics, store, events).await
    };
    let [large, small] = alternate(3, [5_000_000, 500_000].map(|n| bench.events(n)), run).await?;
    topics.remove().await?;

    let speed = Figure::new(
        "inbox-tenfold",
        &large.values,
        "a tenth of it",
        &small.values,
    );
    Ok(vec![
        speed.goal(Goal::AtLeast(0.8)),
        Figure::memory("consumer-memory", &large.megabytes, 150.0),
    ])
}

/// The worst case: events of 900 KB, which lz4 makes as small as it can make anything.
pub(crate) async fn of_large_events(bench: &Bench) -> Result<Vec<Figure>> {
    let (events, (topics, orders)) = (bench.events(3000), filled(bench, 0).await?);
    let publisher = bench
        .stack
        .kafka()
        .set("compression.type", "lz4")
        .publisher()?;
    for number in 0..events {
        let placed = OrderPlaced {
            coupon: Some("x".repeat(900_000)),
            ..orders.sample(number)
        };
        for record in orders.draft(placed).seal().await?.records {
            publisher.publish(&record).await?;
        }
    }
    let run = async |()| in_own_process(&topics, Store::create().await?, events).await;
    let [runs] = alternate(3, [()], run).await?;
    topics.remove().await?;
    Ok(vec![Figure::memory("large-memory", &runs.megabytes, 200.0)])
}

async fn in_own_process(topics: &Topics<'_>, store: Store, events: u32) -> Result<Sample> {
    let task = Task::Consume {
        store: store.name.clone(),
        prefix: topics.prefix.clone(),
        events,
    };
    let sample = Worker::start(&task)?.finish().await?;
    store.remove().await.map(|()| sample)
}

/// A topic of orders, with a partition for each connection.
async fn filled(bench: &Bench, events: u32) -> Result<(Topics<'_>, Orders)> {
    let topics = Topics::create(&bench.stack, CONNECTIONS.cast_signed()).await?;
    let orders = Orders::new(&topics, SUBJECTS).await?;
    topics.fill(&orders, events).await?;
    Ok((topics, orders))
}

/// A consumer in a new group, which may use every connection.
pub(crate) fn builder<Db: Engine>(
    store: &Store<Db>,
    deployment: &Deployment,
) -> ConsumerBuilder<Db> {
    Consumer::builder(&store.name, &store.outbox, deployment).max_transactions(Db::WRITERS as usize)
}

pub(crate) async fn one_by_one<Db: Engine>(
    stack: &Stack,
    store: &Store<Db>,
    deployment: &Deployment,
    events: u32,
) -> Result<Sample> {
    let consumer = builder(store, deployment).project(insert::<Db>);
    project(stack, store, consumer, events).await
}

pub(crate) async fn project<Db: Engine, S: Send + Sync + 'static>(
    stack: &Stack,
    store: &Store<Db>,
    consumer: ConsumerBuilder<Db, S>,
    events: u32,
) -> Result<Sample> {
    let sample = time(stack, consumer.build()?, events).await?;
    store.check_orders(events).await.map(|()| sample)
}

async fn insert<Db: Engine>(
    placed: &Envelope<OrderPlaced>,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    Ok(Db::insert_order(cx.db(), placed.data()).await?)
}

async fn insert_signed(
    signed: &Envelope<SignedOrder>,
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    Ok(Postgres::insert_order(cx.db(), &signed.data().placed).await?)
}

async fn insert_all(
    batch: &[Arc<Envelope<OrderPlaced>>],
    mut cx: Projection<'_, Postgres>,
) -> Result<(), HandlerError> {
    let orders = || batch.iter().map(|placed| placed.data());
    sqlx::query("INSERT INTO orders SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::text[])")
        .bind(orders().map(|order| order.number).collect::<Vec<_>>())
        .bind(orders().map(|order| &*order.customer_id).collect::<Vec<_>>())
        .bind(orders().map(|order| order.total_cents).collect::<Vec<_>>())
        .bind(orders().map(|order| &*order.currency).collect::<Vec<_>>())
        .execute(cx.db())
        .await?;
    Ok(())
}
