//! esp's side: writers and a relay in each replica of a shop, and a consumer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use esp_bench_codec::order::OrderPlaced;
use esp_core::Envelope;
use esp_outbox::{HandlerError, Outbox, Projection};
use esp_testkit::Stack;
use sqlx::Postgres;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::traffic::Traffic;
use crate::consume;
use crate::orders::Orders;
use crate::rounds::reach;
use crate::store::{Engine, Store};
use crate::topics::Topics;

/// One relay for each outbox, with the shards shared out.
pub(super) struct Relays {
    stop: CancellationToken,
    running: JoinSet<()>,
}

impl Relays {
    pub(super) async fn start(stack: &Stack, replicas: &[Outbox<Postgres>]) -> Result<Self> {
        const SETTLED: &str = "SELECT count(*) FROM esp_relays r, (SELECT count(*) AS n FROM esp_relays) all_of
            WHERE (n = 1 OR listens) AND (SELECT count(*) FROM esp_shards s WHERE s.relay = r.relay) >= 64 / n";
        let (stop, mut running) = (CancellationToken::new(), JoinSet::new());
        for outbox in replicas {
            let relay = outbox.relay(stack.kafka().publisher()?);
            running.spawn(relay.run(stop.clone().cancelled_owned()));
        }
        let settled = async || {
            Ok(Postgres::number(replicas[0].pool(), SETTLED)
                .await?
                .try_into()?)
        };
        reach(
            replicas.len().try_into()?,
            Duration::from_millis(100),
            settled,
        )
        .await?;
        Ok(Self { stop, running })
    }

    pub(super) async fn stop(self) {
        self.stop.cancel();
        self.running.join_all().await;
    }
}

/// The writers take turns among the replicas. `dead_rows` were deleted under a snapshot that stays open.
pub(super) async fn delays(
    topics: &Topics<'_>,
    orders: Orders,
    traffic: Arc<Traffic>,
    (replicas, dead_rows): (usize, u32),
) -> Result<Vec<f64>> {
    async fn note(
        placed: &Envelope<OrderPlaced>,
        cx: Projection<'_, Postgres, Arc<Traffic>>,
    ) -> Result<(), HandlerError> {
        cx.state().seen(placed.data().number);
        Ok(())
    }
    let (shop, billing): (Store, Store) = (Store::create().await?, Store::create().await?);
    let mut outboxes = vec![shop.outbox.clone()];
    for _ in 1..replicas {
        outboxes.push(Store::open(shop.name.clone()).await?.outbox);
    }
    let dump: Store = Store::open(shop.name.clone()).await?;
    let mut snapshot = None;
    if dead_rows > 0 {
        let mut tx = dump
            .pool()
            .begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ")
            .await?;
        sqlx::query("SELECT 1").execute(&mut *tx).await?;
        snapshot = Some(tx);
        shop.fill_outbox(&orders, dead_rows).await?;
        // Autovacuum would have been by, and have set the hint bits.
        shop.run("DELETE FROM esp_outbox").await?;
        shop.run("VACUUM ANALYZE esp_outbox").await?;
    }
    shop.settle().await?;
    let relays = Relays::start(topics.stack, &outboxes).await?;
    let consumer = consume::builder(&billing, &orders.deployment).state(traffic.clone());
    let stopped = relays.stop.clone().cancelled_owned();
    let consumer = tokio::spawn(
        topics
            .stack
            .kafka()
            .consume(consumer.project(note).build()?, stopped),
    );

    let orders = Arc::new(orders);
    let place = |number: u32| {
        let outbox = outboxes[number as usize % replicas].clone();
        let (orders, traffic) = (orders.clone(), traffic.clone());
        async move {
            let placed = orders.sample(number);
            let mut tx = outbox.pool().begin().await?;
            Postgres::insert_order(&mut tx, &placed).await?;
            outbox.enqueue(&mut tx, orders.draft(placed)).await?;
            tx.commit().await?;
            traffic.left(number);
            Ok(())
        }
    };
    let delays = traffic.offer(place).await?;

    relays.stop().await;
    consumer.await??;
    billing
        .check_count("SELECT count(*) FROM esp_inbox", traffic.events())
        .await?;
    drop(snapshot);
    shop.remove().await?;
    billing.remove().await.map(|()| delays)
}

/// How often each of this many idle relays takes a connection, in a second. It does for each statement.
pub(super) async fn idle_statements(stack: &Stack, replicas: usize) -> Result<f64> {
    const WATCHED: Duration = Duration::from_secs(10);
    let (shop, uses): (Store, Arc<AtomicU64>) = (Store::create().await?, Arc::default());
    let mut outboxes = Vec::new();
    for _ in 0..replicas {
        let uses = uses.clone();
        let options = shop.pool().options().clone().after_release(move |_, _| {
            uses.fetch_add(1, Relaxed);
            Box::pin(async { Ok(true) })
        });
        outboxes
            .push(Outbox::open(options.connect_lazy_with(Postgres::options(&shop.name)?)).await?);
    }
    let relays = Relays::start(stack, &outboxes).await?;
    sleep(Duration::from_secs(2)).await;
    let before = uses.load(Relaxed);
    sleep(WATCHED).await;
    let made = uses.load(Relaxed) - before;
    relays.stop().await;
    shop.remove().await?;
    Ok(made as f64 / replicas as f64 / WATCHED.as_secs_f64())
}
