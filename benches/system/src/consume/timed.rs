//! Timing a consumer from its first record, as its peers are timed.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use esp_core::Error;
use esp_core::transport::{Delivery, Positions, Receive};
use esp_outbox::Consumer;
use esp_testkit::Stack;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use crate::rounds::{Sample, reach};
use crate::store::Engine;

/// Runs a consumer until it has handled `events`. Joining the group is not timed.
pub(super) async fn time<Db: Engine>(
    stack: &Stack,
    consumer: Consumer<Db>,
    events: u32,
) -> Result<Sample> {
    let (stop, started) = (
        CancellationToken::new(),
        Arc::<OnceLock<Instant>>::default(),
    );
    let timed = Timed {
        consumer: consumer.clone(),
        started: started.clone(),
    };
    let mut consuming = tokio::spawn(stack.kafka().consume(timed, stop.clone().cancelled_owned()));

    let handled = async || Ok(consumer.counts().handled);
    tokio::select! {
        reached = reach(events, Duration::from_millis(2), handled) => reached?,
        ended = &mut consuming => return ended?.map_err(Into::into).and(Err(anyhow!("the consumer ended"))),
    }
    let sample = Sample::rate(events, started.get().context("nothing came")?.elapsed());
    stop.cancel();
    Ok(consuming.await?.map(|()| sample)?)
}

struct Timed<Db: Engine> {
    consumer: Consumer<Db>,
    started: Arc<OnceLock<Instant>>,
}

#[async_trait]
impl<Db: Engine> Receive for Timed<Db> {
    fn group(&self) -> &str {
        self.consumer.group()
    }

    fn topics(&self) -> Vec<String> {
        self.consumer.topics()
    }

    fn positions(&self) -> Option<Positions> {
        self.consumer.positions()
    }

    async fn receive(
        &self,
        deliveries: BoxStream<'static, Delivery>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), Error> {
        let started = self.started.clone();
        let deliveries = deliveries.inspect(move |_| {
            started.get_or_init(Instant::now);
        });
        self.consumer.receive(deliveries.boxed(), stop).await
    }
}
