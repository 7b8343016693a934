//! The idempotent consumer that a team would write: a task and a connection for each partition,
//! and for each event one transaction with its inbox mark and its insert.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::{BorrowedMessage, Headers};
use sqlx::{Connection, PgConnection, Postgres};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::orders::Decoder;
use crate::rounds::{Sample, finish};
use crate::store::{CONNECTIONS, Engine, Store};
use crate::topics::Topics;

/// Handles an equal share of `events` from each partition, so that all work to the end.
pub(super) async fn run(topics: &Topics<'_>, store: &Store, events: u32) -> Result<Sample> {
    store
        .run("CREATE TABLE inbox (id text COLLATE \"C\" PRIMARY KEY)")
        .await?;
    let consumer: Arc<StreamConsumer> = Arc::new(topics.consumer().create()?);
    let queue =
        |partition: u32| consumer.split_partition_queue(&topics.orders(), partition.cast_signed());
    let queues: Option<Vec<_>> = (0..CONNECTIONS).map(queue).collect();
    consumer.assign(&topics.assignment()?)?;

    let (share, started) = (events / CONNECTIONS, Arc::new(OnceLock::new()));
    let mut tasks = JoinSet::new();
    for queue in queues.context("a partition has no queue")? {
        let (consumer, started) = (consumer.clone(), started.clone());
        let (mut conn, decoder) = (store.pool().acquire().await?, Decoder::new()?);
        tasks.spawn(async move {
            for _ in 0..share {
                let message = timeout(Duration::from_secs(60), queue.recv()).await??;
                started.get_or_init(Instant::now);
                handle(&mut conn, &decoder, &message).await?;
                consumer.store_offset_from_message(&message)?;
            }
            anyhow::Ok(())
        });
    }
    tokio::select! {
        ended = finish(tasks) => ended?,
        // The client's own events come this way.
        stray = consumer.recv() => anyhow::bail!("a record missed its queue: {:?}", stray.map(drop)),
    }
    let took = started.get().context("nothing came")?.elapsed();
    store.check_orders(share * CONNECTIONS).await?;
    Ok(Sample::rate(share * CONNECTIONS, took))
}

async fn handle(
    conn: &mut PgConnection,
    decoder: &Decoder,
    message: &BorrowedMessage<'_>,
) -> Result<()> {
    let placed = decoder.read(message.payload())?;
    let id = message
        .headers()
        .and_then(|all| all.iter().find(|header| header.key == "ce_id"));
    let id = str::from_utf8(
        id.and_then(|header| header.value)
            .context("a record has no id")?,
    )?;

    let mut tx = conn.begin().await?;
    let mark = sqlx::query("INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING").bind(id);
    if mark.execute(&mut *tx).await?.rows_affected() == 1 {
        Postgres::insert_order(&mut tx, &placed).await?;
    }
    Ok(tx.commit().await?)
}
