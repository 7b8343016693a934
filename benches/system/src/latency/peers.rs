//! A bare consumer, behind a bare producer or behind Debezium's outbox router.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::FutureProducer;
use sqlx::Postgres;
use tokio::task::JoinHandle;

use super::traffic::Traffic;
use crate::debezium::{self, Connector};
use crate::orders::{Decoder, Orders};
use crate::store::{Engine, Store};
use crate::topics::{Topics, native_record};

/// It gives the consumer back, because closing that would block its thread.
fn consume(
    topics: &Topics<'_>,
    traffic: Arc<Traffic>,
) -> Result<JoinHandle<Result<StreamConsumer>>> {
    let consumer: StreamConsumer = topics.consumer().create()?;
    consumer.assign(&topics.assignment()?)?;
    let decoder = Decoder::new()?;
    Ok(tokio::spawn(async move {
        for _ in 0..traffic.events() {
            traffic.seen(decoder.read(consumer.recv().await?.payload())?.number);
        }
        Ok(consumer)
    }))
}

pub(super) async fn bare(
    topics: &Topics<'_>,
    orders: Orders,
    traffic: Arc<Traffic>,
) -> Result<Vec<f64>> {
    let records = Arc::new(orders.records(0..traffic.events()).await?);
    let producer: FutureProducer = topics.producer("0").create()?;
    let consuming = consume(topics, traffic.clone())?;

    let send = |number: u32| {
        let (producer, records, traffic) = (producer.clone(), records.clone(), traffic.clone());
        async move {
            let record = native_record(&records[number as usize])?;
            traffic.left(number);
            let sent = producer.send(record, Duration::from_secs(60)).await;
            Ok(sent.map(drop).map_err(|(error, _)| error)?)
        }
    };
    let delays = traffic.offer(send).await?;
    consuming.await?.map(|_| delays)
}

pub(super) async fn debezium(
    topics: &Topics<'_>,
    orders: Orders,
    traffic: Arc<Traffic>,
) -> Result<Vec<f64>> {
    const PROMPT: [(&str, &str); 2] = [
        ("poll.interval.ms", "1"),
        ("producer.override.linger.ms", "0"),
    ];
    let records = Arc::new(orders.records(0..traffic.events()).await?);
    let (shop, orders): (Store, _) = (Store::create().await?, Arc::new(orders));
    let connector = Connector::start(&shop, &PROMPT).await?;
    shop.settle().await?;
    let consuming = consume(topics, traffic.clone())?;

    let place = |number: u32| {
        let (pool, orders) = (shop.pool().clone(), orders.clone());
        let (records, traffic) = (records.clone(), traffic.clone());
        async move {
            let mut tx = pool.begin().await?;
            Postgres::insert_order(&mut tx, &orders.sample(number)).await?;
            debezium::insert(&mut tx, &records[number as usize]).await?;
            tx.commit().await?;
            traffic.left(number);
            Ok(())
        }
    };
    let delays = traffic.offer(place).await?;
    drop(consuming.await??);
    connector.remove().await?;
    shop.remove().await.map(|()| delays)
}
