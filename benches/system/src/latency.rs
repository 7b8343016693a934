//! From a commit to the consumer's handler, beside a bare produce and consume.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use esp_bench_codec::order::OrderPlaced;
use esp_core::Envelope;
use esp_outbox::{HandlerError, Projection};
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::FutureProducer;
use sqlx::Postgres;
use tokio::task::JoinSet;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use crate::figure::{Figure, Goal, quantile};
use crate::orders::{Decoder, Orders, SUBJECTS};
use crate::rounds::{Sample, alternate, reach};
use crate::store::{Engine, Store};
use crate::topics::{Topics, native_record};
use crate::{Bench, consume};

/// A thousand events a second.
const INTERVAL: Duration = Duration::from_millis(1);
/// These events go first and are not counted: connections are opened and a group is joined.
const WARM_UP: u32 = 2000;

#[derive(Debug, Clone, Copy)]
enum Side {
    Outbox,
    Bare,
}

/// When each event left and when it was first seen.
struct Stamps(Vec<[OnceLock<Instant>; 2]>);
const LEFT: usize = 0;
const SEEN: usize = 1;

impl Stamps {
    fn stamp(&self, number: i64, which: usize) {
        let stamps = usize::try_from(number)
            .ok()
            .and_then(|number| self.0.get(number));
        stamps.map(|stamps| stamps[which].get_or_init(Instant::now));
    }

    /// Each counted event's time on its way, in milliseconds, once all have been seen.
    async fn delays(&self) -> Result<Vec<f64>> {
        let seen = async || Ok(self.0.iter().filter_map(|s| s[SEEN].get()).count() as u64);
        reach(self.0.len().try_into()?, Duration::from_millis(50), seen).await?;
        let delay = |[left, seen]: &[OnceLock<Instant>; 2]| {
            Some(
                seen.get()?
                    .saturating_duration_since(*left.get()?)
                    .as_secs_f64()
                    * 1e3,
            )
        };
        let delays = self.0.iter().skip(WARM_UP as usize).map(delay);
        delays.collect::<Option<_>>().context("an event never left")
    }
}

pub(crate) async fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let events = WARM_UP + bench.events(8000);
    let mut medians = [Vec::new(), Vec::new()];
    let run = async |side| {
        let topics = Topics::create(&bench.stack, 6).await?;
        let orders = Orders::new(&topics, SUBJECTS).await?;
        let stamps = Arc::new(Stamps((0..events).map(|_| Default::default()).collect()));
        let delays = match side {
            Side::Outbox => through_the_outbox(&topics, orders, events, stamps).await?,
            Side::Bare => bare(&topics, orders, events, stamps).await?,
        };
        topics.remove().await?;
        medians[side as usize].push(quantile(&delays, 0.5));
        Ok(Sample::of(quantile(&delays, 0.99)))
    };
    let [ours, bare] = alternate(5, [Side::Outbox, Side::Bare], run).await?;

    let beside = "a bare produce and consume";
    let tail = Figure::new("latency-p99", &ours.values, beside, &bare.values);
    Ok(vec![
        tail.unit("ms").goal(Goal::AtMost(5.0)),
        Figure::new("latency-p50", &medians[0], beside, &medians[1]).unit("ms"),
    ])
}

/// Starts each event's task on time, however far behind the earlier ones are.
async fn offer<F>(events: u32, mut task: impl FnMut(u32) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (started, mut tasks) = (Instant::now(), JoinSet::new());
    for number in 0..events {
        sleep_until((started + INTERVAL * number).into()).await;
        tasks.spawn(task(number));
    }
    tasks.join_all().await.into_iter().collect()
}

async fn through_the_outbox(
    topics: &Topics<'_>,
    orders: Orders,
    events: u32,
    stamps: Arc<Stamps>,
) -> Result<Vec<f64>> {
    async fn note(
        placed: &Envelope<OrderPlaced>,
        cx: Projection<'_, Postgres, Arc<Stamps>>,
    ) -> Result<(), HandlerError> {
        cx.state().stamp(placed.data().number, SEEN);
        Ok(())
    }
    let (shop, billing): (Store, Store) = (Store::create().await?, Store::create().await?);
    shop.settle().await?;
    let consumer = consume::builder(&billing, &orders.deployment).state(stamps.clone());
    let (kafka, stop) = (topics.stack.kafka(), CancellationToken::new());
    let stopped = || stop.clone().cancelled_owned();
    let relay = tokio::spawn(shop.outbox.relay(kafka.publisher()?).run(stopped()));
    let consumer = tokio::spawn(kafka.consume(consumer.project(note).build()?, stopped()));

    let orders = Arc::new(orders);
    let place = |number| {
        let (outbox, orders, stamps) = (shop.outbox.clone(), orders.clone(), stamps.clone());
        async move {
            let placed = orders.sample(number);
            let mut tx = outbox.pool().begin().await?;
            Postgres::insert_order(&mut tx, &placed).await?;
            outbox.enqueue(&mut tx, orders.draft(placed)).await?;
            tx.commit().await?;
            stamps.stamp(number.into(), LEFT);
            Ok(())
        }
    };
    offer(events, place).await?;
    let delays = stamps.delays().await?;

    stop.cancel();
    relay.await?;
    consumer.await??;
    billing
        .check_count("SELECT count(*) FROM esp_inbox", events)
        .await?;
    shop.remove().await?;
    billing.remove().await.map(|()| delays)
}

async fn bare(
    topics: &Topics<'_>,
    orders: Orders,
    events: u32,
    stamps: Arc<Stamps>,
) -> Result<Vec<f64>> {
    let records = Arc::new(orders.records(0..events).await?);
    let producer: FutureProducer = topics.producer("0").create()?;
    let consumer: StreamConsumer = topics.consumer().create()?;
    consumer.assign(&topics.assignment()?)?;
    let (decoder, seen) = (Decoder::new()?, stamps.clone());
    let consuming = tokio::spawn(async move {
        for _ in 0..events {
            seen.stamp(decoder.read(consumer.recv().await?.payload())?.number, SEEN);
        }
        // Closing it would block this thread.
        anyhow::Ok(consumer)
    });

    let send = |number: u32| {
        let (producer, records, stamps) = (producer.clone(), records.clone(), stamps.clone());
        async move {
            let record = native_record(&records[number as usize])?;
            stamps.stamp(number.into(), LEFT);
            let sent = producer.send(record, Duration::from_secs(60)).await;
            Ok(sent.map(drop).map_err(|(error, _)| error)?)
        }
    };
    offer(events, send).await?;
    let delays = stamps.delays().await?;
    consuming.await?.map(|_| delays)
}
