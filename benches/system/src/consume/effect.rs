//! A slow call for each event of one partition, beside a consumer that makes them in turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use esp_bench_codec::order::OrderPlaced;
use esp_core::Envelope;
use esp_outbox::{Effect, HandlerError};
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::Bench;
use crate::arrivals::Arrivals;
use crate::figure::{Figure, Goal};
use crate::orders::{Decoder, Orders};
use crate::rounds::{Sample, alternate};
use crate::store::Store;
use crate::topics::Topics;

const SUBJECTS: u32 = 1000;

#[derive(Debug, Clone, Copy)]
enum Side {
    Effects,
    Serial,
}

/// Stands for another service, which takes 5 ms to answer.
pub(super) struct Service(Mutex<Arrivals>);

impl Service {
    pub(super) fn expecting(events: u32, subjects: u32) -> Arc<Self> {
        Arc::new(Self(Arrivals::new(events, subjects).into()))
    }

    pub(super) async fn call(&self, placed: &OrderPlaced) -> Result<()> {
        sleep(Duration::from_millis(5)).await;
        self.0.lock().await.note(placed.number)
    }

    pub(super) async fn check_complete(&self) -> Result<()> {
        self.0.lock().await.check_complete()
    }
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let filled = async |events| {
        let topics = Topics::create(&bench.stack, 1).await?;
        let orders = Orders::new(&topics, SUBJECTS).await?;
        topics.fill(&orders, events).await.map(|()| topics)
    };
    // Subjects overtake each other, so the start of the long topic would not do for the short run.
    let (many, few) = (bench.events(30_000), bench.events(500));
    let (long, short) = (filled(many).await?, filled(few).await?);
    let run = async |side| match side {
        Side::Effects => effects(&long, many, SUBJECTS).await,
        Side::Serial => serial(&short, few).await,
    };
    let [ours, serial] = alternate(3, [Side::Effects, Side::Serial], run).await?;
    long.remove().await?;
    short.remove().await?;
    let figure = Figure::new("effect", &ours.values, "a serial consumer", &serial.values);
    Ok(vec![figure.goal(Goal::AtLeast(30.0))])
}

pub(super) async fn effects(topics: &Topics<'_>, events: u32, subjects: u32) -> Result<Sample> {
    async fn call(
        placed: &Envelope<OrderPlaced>,
        cx: Effect<'_, Arc<Service>>,
    ) -> Result<(), HandlerError> {
        cx.state()
            .call(placed.data())
            .await
            .map_err(HandlerError::reject)
    }
    let (store, service): (Store, _) =
        (Store::create().await?, Service::expecting(events, subjects));
    let consumer = super::builder(&store, &topics.deployment()).state(service.clone());
    let sample = super::time(topics.stack, consumer.effect(call).build()?, events).await?;
    service.check_complete().await?;
    store.remove().await.map(|()| sample)
}

/// It keeps no inbox, which is to its advantage.
async fn serial(topics: &Topics<'_>, events: u32) -> Result<Sample> {
    let consumer: StreamConsumer = topics.consumer().create()?;
    consumer.assign(&topics.assignment()?)?;
    let (decoder, service, mut started) =
        (Decoder::new()?, Service::expecting(events, SUBJECTS), None);
    for _ in 0..events {
        let message = timeout(Duration::from_secs(60), consumer.recv()).await??;
        started.get_or_insert_with(Instant::now);
        service.call(&decoder.read(message.payload())?).await?;
        consumer.store_offset_from_message(&message)?;
    }
    let took = started.map(|time| time.elapsed()).unwrap_or_default();
    service.check_complete().await?;
    Ok(Sample::rate(events, took))
}
