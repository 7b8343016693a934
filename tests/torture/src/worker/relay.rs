//! A relay whose publisher the supervisor can stall, so that it has rows in hand at a chosen time.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use esp_core::Error;
use esp_core::transport::{Position, Publish, Record};
use tokio::sync::watch;

use super::{LEASE, STALL, Worker, sabotage};
use crate::contracts::PayoutRetracted;
use crate::options::Sabotage;

pub(super) async fn run(worker: &Worker) -> Result<()> {
    let setting = &worker.assignment.setting;
    if setting.options.sabotage == Some(Sabotage::IdCursor) {
        return sabotage::relay_by_cursor(worker).await;
    }
    let (stall, is_stalled) = watch::channel(false);
    let file = setting.directory.join(STALL);
    tokio::spawn(async move {
        loop {
            stall.send_if_modified(|was| std::mem::replace(was, file.exists()) != *was);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    });
    let publisher = worker.kafka.publisher()?;
    let relay = worker.outbox.relay(Stalling {
        publisher,
        is_stalled,
    });
    let bank = worker
        .producer("bank", |bank| bank.publishes::<PayoutRetracted>())
        .await?;
    relay
        .timers(&bank)
        .lease(LEASE)
        .run(worker.stop.clone())
        .await;
    Ok(())
}

struct Stalling<P> {
    publisher: P,
    is_stalled: watch::Receiver<bool>,
}

#[async_trait]
impl<P: Publish> Publish for Stalling<P> {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        drop(self.is_stalled.clone().wait_for(|is| !is).await);
        self.publisher.publish(record).await
    }
}
