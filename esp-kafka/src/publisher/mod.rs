//! Writing records.

mod failure;
mod lane;
mod producer;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use esp_core::transport::{Position, Publish, Record};
use esp_core::{Error, ErrorKind};

use self::failure::Failure;
use self::lane::Lane;
use crate::client::Blueprint;
use crate::topic;

/// Writes records to Kafka. Made by [`Kafka::publisher`](crate::Kafka::publisher).
///
/// Clones share one connection to each broker, and calls that overlap share batches. A key goes to
/// the partition that Java's client would pick. A call waits while the local queue is full, and
/// for `delivery.timeout.ms` after that. Dropping the last clone does not block.
#[derive(Clone)]
pub struct Publisher {
    lanes: Arc<Lanes>,
}

struct Lanes {
    batched: Lane,
    /// A broker accepts or refuses a batch as a whole, and librdkafka never splits one. Here each
    /// record is a batch of its own, so a refusal is about that record. Started on first use.
    single: Lane,
}

impl Publisher {
    pub(crate) fn start(blueprint: Blueprint) -> Result<Self, Error> {
        let lanes = Lanes {
            single: Lane::idle(blueprint.clone().with("batch.num.messages", "1")),
            batched: Lane::started(blueprint)?,
        };
        Ok(Self {
            lanes: Arc::new(lanes),
        })
    }

    async fn send(&self, record: &Record) -> Result<Position, Error> {
        let outcome = match self.lanes.batched.send(record).await {
            // Boxed, so that the thousands of calls in flight do not each carry room for this.
            Err(Failure::BatchRefused(_)) => Box::pin(self.lanes.single.send(record)).await,
            outcome => outcome,
        };
        outcome.map_err(|failure| failure.of_lone_record(record))
    }
}

#[async_trait]
impl Publish for Publisher {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        esp_core::__private::refuse_in_replay()?;
        let topic = record.topic();
        topic::check_name(topic, ErrorKind::Invalid)?;
        let outcome = self.send(record).await;
        outcome.map_err(|error| error.during(format_args!("publishing to `{topic}`")))
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").finish_non_exhaustive()
    }
}
