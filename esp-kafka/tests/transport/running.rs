//! A consumer whose deliveries the test finishes by hand.

use async_trait::async_trait;
use esp_core::Error;
use esp_core::transport::{Delivery, Receive};
use esp_kafka::Kafka;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::fixtures::{Scene, soon};

/// What the receiver does once it has been told to stop.
type Ending = BoxFuture<'static, Result<(), Error>>;

struct Forwarder {
    group: String,
    topic: String,
    deliveries: mpsc::UnboundedSender<Delivery>,
    ending: tokio::sync::Mutex<oneshot::Receiver<Ending>>,
}

#[async_trait]
impl Receive for Forwarder {
    fn group(&self) -> &str {
        &self.group
    }

    fn topics(&self) -> Vec<String> {
        vec![self.topic.clone()]
    }

    async fn receive(
        &self,
        deliveries: BoxStream<'static, Delivery>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), Error> {
        let mut deliveries = deliveries.take_until(stop);
        while let Some(delivery) = deliveries.next().await {
            let _ = self.deliveries.send(delivery);
        }
        let ending = self.ending.lock().await.try_recv();
        ending.unwrap_or_else(|_| async { Ok(()) }.boxed()).await
    }
}

pub(crate) struct Running {
    pub(crate) deliveries: mpsc::UnboundedReceiver<Delivery>,
    ending: oneshot::Sender<Ending>,
    shutdown: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

impl Running {
    pub(crate) fn on(scene: &Scene, kafka: &Kafka) -> Self {
        Self::start(kafka, &scene.group, &scene.topic)
    }

    pub(crate) fn start(kafka: &Kafka, group: &str, topic: &str) -> Self {
        let (forward, deliveries) = mpsc::unbounded_channel();
        let (ending, end) = oneshot::channel();
        let (shutdown, signal) = oneshot::channel();
        let receiver = Forwarder {
            group: group.to_owned(),
            topic: topic.to_owned(),
            deliveries: forward,
            ending: end.into(),
        };
        let task = tokio::spawn(kafka.consume(receiver, signal.map(drop)));
        Self {
            deliveries,
            ending,
            shutdown,
            task,
        }
    }

    pub(crate) async fn next(&mut self) -> Delivery {
        match soon(self.deliveries.recv()).await {
            Some(delivery) => delivery,
            None => panic!("the consumer ended: {:?}", (&mut self.task).await),
        }
    }

    pub(crate) async fn take(&mut self, count: usize) -> Vec<Delivery> {
        let mut taken = Vec::new();
        while taken.len() < count {
            taken.push(self.next().await);
        }
        taken
    }

    pub(crate) async fn stop(self) {
        self.stop_with(async { Ok(()) }).await.unwrap();
    }

    pub(crate) async fn stop_with(
        self,
        ending: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<(), Error> {
        let _ = self.ending.send(ending.boxed());
        drop(self.shutdown);
        soon(self.task).await.unwrap()
    }

    /// The error with which the consumer ends by itself.
    pub(crate) async fn failure(self) -> Error {
        soon(self.task).await.unwrap().unwrap_err()
    }
}
