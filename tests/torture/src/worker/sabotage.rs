//! Well-known mistakes. A harness that passes with any of them shows nothing.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use esp_core::Error;
use esp_core::transport::{Delivery, Headers, Progress, Publish, Receive, Record};
use futures_util::StreamExt;
use futures_util::future::{BoxFuture, try_join_all};
use futures_util::stream::BoxStream;
use tokio::time::sleep;

use super::Worker;

/// Remembers the last id that it sent, and so misses a lower one that commits later.
pub(super) async fn relay_by_cursor(worker: &Worker) -> Result<()> {
    const NEXT: &str = "
        SELECT id, topic, key, headers, value FROM esp_outbox WHERE id > $1 ORDER BY id LIMIT 1000";
    type Row = (i64, String, Vec<u8>, Vec<u8>, Vec<u8>);

    // A second cursor could trail the first, and pick up what that one missed.
    if File::create_new(worker.assignment.setting.directory.join("cursor")).is_err() {
        worker.stop.clone().await;
    }
    let (publisher, pool) = (worker.kafka.publisher()?, worker.outbox.pool());
    let mut cursor = 0;
    while !worker.is_stopped() {
        let rows: Vec<Row> = sqlx::query_as(NEXT).bind(cursor).fetch_all(pool).await?;
        let mut records = Vec::new();
        for (id, topic, key, headers, value) in rows {
            let headers = Headers::from_packed(headers).context("damaged headers")?;
            records.push(Record::new(
                topic,
                Some(key.into()),
                headers,
                Some(value.into()),
            ));
            cursor = id;
        }
        try_join_all(records.iter().map(|record| publisher.publish(record))).await?;
        let delete = sqlx::query("DELETE FROM esp_outbox WHERE id <= $1");
        delete.bind(cursor).execute(pool).await?;
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Waits for an event that is written from now on to be consumed. However slow the machine, the
/// cursor has then passed every id that was taken before.
pub(super) async fn until_overtaken(worker: &Worker) {
    const LATER: &str = "SELECT 1 FROM esp_inbox WHERE recorded_at > $1 LIMIT 1";
    let now = chrono::Utc::now();
    let later = || sqlx::query(LATER).bind(now).fetch_one(worker.outbox.pool());
    while later().await.is_err() {
        sleep(Duration::from_millis(250)).await;
    }
}

/// Lets an offset be committed when its record arrives, before the work is done.
pub(super) struct EarlyOffsets<R>(pub(super) R);

/// Several commit intervals, so that a kill at any moment falls between an offset and its work.
const HEAD_START: Duration = Duration::from_secs(3);

#[async_trait]
impl<R: Receive> Receive for EarlyOffsets<R> {
    fn group(&self) -> &str {
        self.0.group()
    }

    fn topics(&self) -> Vec<String> {
        self.0.topics()
    }

    async fn receive(
        &self,
        deliveries: BoxStream<'static, Delivery>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), Error> {
        let late = deliveries.map(|delivery| {
            let (record, position) = (delivery.record().clone(), delivery.position());
            delivery.finish();
            let wait = sleep(HEAD_START);
            async move {
                wait.await;
                Delivery::new(record, position, Arc::new(Unheeded))
            }
        });
        self.0.receive(late.buffered(100_000).boxed(), stop).await
    }
}

struct Unheeded;

impl Progress for Unheeded {
    fn finish(&self, _: i64) {}

    fn is_revoked(&self) -> bool {
        false
    }
}

/// Hides a consumer's stored positions from the transport, which then goes by Kafka's offsets.
pub(super) struct NoPosition<R>(pub(super) R);

#[async_trait]
impl<R: Receive> Receive for NoPosition<R> {
    fn group(&self) -> &str {
        self.0.group()
    }

    fn topics(&self) -> Vec<String> {
        self.0.topics()
    }

    fn set_connected(&self, is_connected: bool) {
        self.0.set_connected(is_connected);
    }

    fn busy_until(&self) -> Option<Instant> {
        self.0.busy_until()
    }

    async fn receive(
        &self,
        deliveries: BoxStream<'static, Delivery>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), Error> {
        self.0.receive(deliveries, stop).await
    }
}
