//! esp's side of a drain.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sqlx::{Postgres, Sqlite};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Drain, PRODUCER_START};
use crate::rounds::{Sample, reach};
use crate::store::{Engine, Store};
use crate::worker::{Task, Worker};

/// How many shards are with relays that have their exact share.
const SHARED_OUT: &str = "SELECT coalesce(sum(shards), 0)::bigint FROM (
    SELECT count(*) AS shards FROM esp_shards WHERE expires_at > now() GROUP BY relay
) held WHERE shards * (SELECT count(*) FROM esp_relays) = 64";

pub(super) async fn on_postgres(
    drain: &Drain<'_>,
    relays: u32,
    long_transaction: bool,
) -> Result<Sample> {
    let store = Store::<Postgres>::create().await?;
    store.fill_outbox(&drain.orders, drain.events).await?;

    // While its snapshot lives, no deleted row or index entry can be cleared away.
    let mut report = store
        .pool()
        .begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ")
        .await?;
    if long_transaction {
        sqlx::query("SELECT txid_current()")
            .execute(&mut *report)
            .await?;
    }

    // The relays wait at this lock until they have shared out the shards.
    let mut barrier = store.pool().begin().await?;
    sqlx::query("LOCK TABLE esp_outbox")
        .execute(&mut *barrier)
        .await?;
    let task = Task::Relay {
        store: store.name.clone(),
    };
    let workers: Vec<_> = (0..relays)
        .map(|_| Worker::start_in(&drain.program, &task))
        .collect::<Result<_>>()?;
    for (total, query) in [
        (relays, "SELECT count(*) FROM esp_relays"),
        (64, SHARED_OUT),
    ] {
        let progress = async || Ok(Postgres::number(store.pool(), query).await?.try_into()?);
        reach(total, Duration::from_millis(50), progress).await?;
    }
    sleep(PRODUCER_START).await;
    let started = Instant::now();
    barrier.commit().await?;

    let took = await_empty(&store).await? - started;
    let mut megabytes = 0_f64;
    for worker in workers {
        megabytes = megabytes.max(worker.finish().await?.megabytes);
    }
    report.rollback().await?;
    let sample = conclude(drain, store, took).await?;
    Ok(Sample {
        megabytes,
        ..sample
    })
}

pub(super) async fn on_sqlite(drain: &Drain<'_>) -> Result<Sample> {
    let store = Store::<Sqlite>::create().await?;
    store.fill_outbox(&drain.orders, drain.events).await?;
    let relay = store.outbox.relay(drain.topics.stack.kafka().publisher()?);
    sleep(PRODUCER_START).await;

    let (started, stop) = (Instant::now(), CancellationToken::new());
    let relay = tokio::spawn(relay.run(stop.clone().cancelled_owned()));
    let took = await_empty(&store).await? - started;
    stop.cancel();
    relay.await?;
    conclude(drain, store, took).await
}

/// Watches the newest row, for the search for the oldest would pass over all that were deleted.
async fn await_empty<Db: Engine>(store: &Store<Db>) -> Result<Instant> {
    const NEWEST: &str = "SELECT coalesce(max(id), 0) FROM esp_outbox";
    let waiting = async {
        while Db::number(store.pool(), NEWEST).await? > 0 {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(Instant::now())
    };
    timeout(Duration::from_secs(1800), waiting)
        .await
        .context("the outbox does not drain")?
}

async fn conclude<Db: Engine>(
    drain: &Drain<'_>,
    store: Store<Db>,
    took: Duration,
) -> Result<Sample> {
    store.remove().await?;
    drain.verify().await?;
    Ok(Sample::rate(drain.events, took))
}
