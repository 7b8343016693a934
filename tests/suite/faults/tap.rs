//! A place between Kafka and a consumer, from which to watch or withhold its deliveries.

use std::sync::Arc;

use async_trait::async_trait;
use esp_core::Error;
use esp_core::transport::{Delivery, Receive};
use esp_kafka::Kafka;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};

use crate::postgres::store::world::Running;

struct Tapped<R, F>(R, Arc<F>);

#[async_trait]
impl<R, F> Receive for Tapped<R, F>
where
    R: Receive,
    F: Fn(Delivery) -> Option<Delivery> + Send + Sync + 'static,
{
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
        let tap = self.1.clone();
        let passed = deliveries.filter_map(move |delivery| ready(tap(delivery)));
        self.0.receive(passed.boxed(), stop).await
    }
}

/// Runs `consumer` on what `tap` makes of each delivery.
pub fn consume_through(
    kafka: &Kafka,
    consumer: &(impl Receive + Clone),
    tap: impl Fn(Delivery) -> Option<Delivery> + Send + Sync + 'static,
) -> Running {
    let tapped = Tapped(consumer.clone(), Arc::new(tap));
    Running::spawn(|stop| kafka.consume(tapped, stop).map(Result::unwrap))
}
