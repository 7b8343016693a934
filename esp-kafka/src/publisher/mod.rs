//! Writing records.

mod check;
mod failure;
mod producer;
mod slot;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use esp_core::__private::{messaging_span, trace};
use esp_core::transport::{Position, Publish, Record};
use esp_core::{Error, ErrorKind};
use tracing::Instrument;

pub(crate) use self::check::check;
use self::failure::Failure;
use self::slot::ProducerSlot;
use crate::client::Blueprint;
use crate::topic;

const LINGER: &str = "linger.ms";
/// With more calls than this in flight, a record waits for others to share its batch.
const CROWD: usize = 256;

/// Writes records to Kafka. Made by [`Kafka::publisher`](crate::Kafka::publisher).
///
/// Clones share their connections, and calls that overlap share batches. A key goes to
/// the partition that Java's client would pick. A call waits while the local queue is full, and
/// for `delivery.timeout.ms` after that. Dropping the last clone does not block.
/// After a fatal error the next call gets a new client, at most one a second.
#[derive(Clone)]
pub struct Publisher {
    producers: Arc<Producers>,
}

struct Producers {
    prompt: ProducerSlot,
    /// For a crowd of records: a linger delays each, but saves the broker and us most of the
    /// requests. There is none if the user has chosen a linger.
    lingering: Option<ProducerSlot>,
    /// A broker accepts or refuses a batch as a whole, and librdkafka never splits one. Here each
    /// record is a batch of its own, so a refusal is about that record. Started on first use.
    single: ProducerSlot,
    /// Each call holds a clone.
    in_flight: Arc<()>,
}

impl Publisher {
    pub(crate) fn start(blueprint: Blueprint) -> Result<Self, Error> {
        let (prompt, lingering) = match blueprint.has(LINGER) {
            true => (blueprint, None),
            false => (
                blueprint.clone().with(LINGER, "0"),
                Some(blueprint.with(LINGER, "5")),
            ),
        };
        let producers = Producers {
            single: ProducerSlot::idle(prompt.clone().with("batch.num.messages", "1")),
            prompt: ProducerSlot::started(prompt)?,
            lingering: lingering.map(ProducerSlot::started).transpose()?,
            in_flight: Arc::default(),
        };
        Ok(Self {
            producers: Arc::new(producers),
        })
    }

    async fn send(&self, record: &Record) -> Result<Position, Error> {
        let in_flight = Arc::clone(&self.producers.in_flight);
        let lingering = self
            .producers
            .lingering
            .as_ref()
            .filter(|_| Arc::strong_count(&in_flight) > CROWD);
        let outcome = match lingering
            .unwrap_or(&self.producers.prompt)
            .send(record)
            .await
        {
            // Boxed, so that the thousands of calls in flight do not each carry room for this.
            Err(Failure::BatchRefused(_)) => Box::pin(self.producers.single.send(record)).await,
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
        let span = messaging_span!("send", "client", topic);
        if !span.is_disabled() {
            trace::set_parent(&span, trace::carried_by(record));
            let id = record.headers().get("ce_id");
            span.record(
                "messaging.message.id",
                id.and_then(|id| str::from_utf8(id).ok()),
            );
        }
        let outcome = match span.is_disabled() {
            true => self.send(record).await,
            false => self.send(record).instrument(span.clone()).await,
        };
        match &outcome {
            Ok(position) => trace::note_position(&span, *position),
            Err(error) => trace::note_failure(&span, error.kind()),
        }
        outcome.map_err(|error| error.during(format_args!("publishing to `{topic}`")))
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").finish_non_exhaustive()
    }
}
