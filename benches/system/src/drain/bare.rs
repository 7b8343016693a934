//! What no relay can beat: its work with none of its promises.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use esp_core::transport::Record;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DefaultProducerContext, FutureProducer, Producer, ThreadedProducer,
};
use sqlx::{PgPool, Row};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::{Drain, PRODUCER_START};
use crate::rounds::Sample;
use crate::store::Store;
use crate::topics::{native_headers, native_record};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A select-and-delete loop and a producer of the same records, neither waiting for the other.
pub(super) async fn limit(drain: &Drain<'_>) -> Result<Sample> {
    let store: Store = Store::create().await?;
    let records = drain.orders.records(0..drain.events).await?;
    for chunk in records.chunks(5000) {
        fill(store.pool(), chunk).await?;
    }
    store.settle().await?;
    let mut config = drain.topics.producer("5");
    // With the default of 100,000, a record has left the CPU's cache before it is sent.
    let producer = config
        .set("queue.buffering.max.messages", "10000")
        .create()?;
    sleep(PRODUCER_START).await;

    let started = Instant::now();
    let producing = spawn_blocking(move || (produce(&producer, &records), producer, records));
    select_and_delete(store.pool()).await?;
    // What it returns is freed after the clock has stopped.
    let (produced, ..) = &producing.await?;
    let sample = Sample::rate(drain.events, started.elapsed());

    if let Err(error) = produced {
        bail!("cannot produce: {error:#}");
    }
    store
        .check_count("SELECT count(*) FROM bare_outbox", 0)
        .await?;
    store.remove().await?;
    drain.verify().await.map(|_| sample)
}

async fn fill(pool: &PgPool, records: &[Record]) -> Result<()> {
    let column = |part: fn(&Record) -> Option<&[u8]>| records.iter().map(part).collect::<Vec<_>>();
    sqlx::query(
        "INSERT INTO bare_outbox (topic, key, headers, value)
         SELECT * FROM unnest($1::text[], $2::bytea[], $3::bytea[], $4::bytea[])",
    )
    .bind(records.iter().map(Record::topic).collect::<Vec<_>>())
    .bind(column(Record::key))
    .bind(column(|record| Some(record.headers().as_packed())))
    .bind(column(Record::value))
    .execute(pool)
    .await?;
    Ok(())
}

async fn select_and_delete(pool: &PgPool) -> Result<()> {
    const SELECT: &str = "SELECT id, topic, key, headers, value FROM bare_outbox
        WHERE id > $1 ORDER BY id LIMIT 2000";
    let (mut conn, mut after) = (pool.acquire().await?, 0_i64);
    loop {
        let rows = sqlx::query(SELECT)
            .bind(after)
            .fetch_all(&mut *conn)
            .await?;
        let Some(last) = rows.last().map(|row| row.try_get(0)).transpose()? else {
            return Ok(());
        };
        let delete = sqlx::query("DELETE FROM bare_outbox WHERE id > $1 AND id <= $2");
        delete.bind(after).bind(last).execute(&mut *conn).await?;
        after = last;
    }
}

fn produce(producer: &ThreadedProducer<DefaultProducerContext>, records: &[Record]) -> Result<()> {
    for record in records {
        let mut native = BaseRecord::to(record.topic()).headers(native_headers(record)?);
        (native.key, native.payload) = (record.key(), record.value());
        while let Err((error, returned)) = producer.send(native) {
            if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            native = returned;
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    // rdkafka's flush polls in steps of 100 ms, which would count against this side.
    let flushing = Instant::now();
    while producer.in_flight_count() > 0 && flushing.elapsed() < TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// One subject's limit: a record is sent once the one before it is acknowledged.
pub(super) async fn one_at_a_time(drain: &Drain<'_>) -> Result<Sample> {
    let records = drain.orders.records(0..drain.events).await?;
    let producer: FutureProducer = drain.topics.producer("0").create()?;
    for record in &records {
        let sent = producer.send(native_record(record)?, TIMEOUT).await;
        sent.map_err(|(error, _)| error)?;
    }
    let span = drain.verify().await?;
    Ok(Sample::rate(
        drain.events,
        span.last.duration_since(span.first)?,
    ))
}
