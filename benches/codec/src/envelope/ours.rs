//! esp's producer and opener, as the outbox and the consumer call them.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use esp_core::__private::{Opener, Subscriptions};
use esp_core::registry::{Registration, Schema, SchemaId, SchemaLimits, SchemaRegistry};
use esp_core::transport::{Position, Record};
use esp_core::{Actor, Deployment, Envelope, Error, ErrorKind, Producer};
use futures_util::FutureExt;

use crate::order::{OrderManagement, OrderPlaced};

pub(super) struct Writer(Producer<OrderManagement>);

pub(super) struct Reader(Opener);

pub(super) fn start() -> Result<(Writer, Reader)> {
    let deployment = Deployment::new().registry(OneSchema::default());
    let producer = Producer::builder(&deployment, Actor::service("orders"));
    let producer = at_once(producer.publishes::<OrderPlaced>().start())??;
    let mut subscriptions = Subscriptions::new(&deployment);
    subscriptions.add::<Envelope<OrderPlaced>>();
    Ok((Writer(producer), Reader(subscriptions.finish()?)))
}

impl Writer {
    pub(super) fn write(&self, order: &OrderPlaced) -> Result<Record> {
        Ok(at_once(self.0.draft(order).seal())??.into_newest())
    }
}

impl Reader {
    pub(super) fn read(&self, record: &Record) -> Result<Arc<Envelope<OrderPlaced>>> {
        let opened = at_once(self.0.open(record, Position::new(0, 0)))?
            .map_err(|why| anyhow!("the record was not opened: {why:?}"))?;
        (opened.input.downcast().ok()).context("the record is not an order")
    }
}

fn at_once<T>(work: impl Future<Output = T>) -> Result<T> {
    work.now_or_never().context("work with no I/O had to wait")
}

/// A registry is asked once for each schema, so its speed is no part of either contest.
#[derive(Default)]
struct OneSchema(OnceLock<Schema>);

#[async_trait]
impl SchemaRegistry for OneSchema {
    async fn register(&self, registration: &Registration<'_>) -> Result<u32, Error> {
        self.0.get_or_init(|| registration.schema().clone());
        Ok(1)
    }

    async fn schema(&self, _: SchemaId, _: &SchemaLimits) -> Result<Schema, Error> {
        let missing = || Error::new(ErrorKind::NotFound, "no schema is registered");
        self.0.get().cloned().ok_or_else(missing)
    }
}
