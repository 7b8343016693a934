//! The way in.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use super::{Position, Positions, Record};
use crate::Error;

/// Something that takes responsibility for records. `esp_outbox::Consumer` is the real one.
#[async_trait]
pub trait Receive: Send + Sync + 'static {
    /// The consumer group under which the transport keeps this receiver's offsets.
    fn group(&self) -> &str;

    /// The topics to read, as the cluster names them.
    fn topics(&self) -> Vec<String>;

    /// Hears whether the transport can reach its log. It must not block. A transport that never says
    /// is taken to be connected.
    fn set_connected(&self, _is_connected: bool) {}

    /// The receiver's own record of where it stands. With one, `esp_kafka` reads again what the
    /// receiver's database forgets in a failover or a restore. A wrapper must pass this on.
    fn positions(&self) -> Option<Positions> {
        None
    }

    /// Until when it may need for work that a shutdown should not cut short, such as an outside
    /// call whose answer only it will have. It must not block. A wrapper must pass this on.
    fn busy_until(&self) -> Option<Instant> {
        None
    }

    /// Works through `deliveries`, which come in offset order within each partition.
    ///
    /// The receiver [finishes](Delivery::finish) each one, in any order, once its outcome is
    /// durable. It may hold any number unfinished and for any time, so bounding them is the
    /// transport's job.
    ///
    /// It returns when the stream has ended and all is finished, or when `stop` has resolved and
    /// the work then running has ended. Dropping the future abandons that work. Either way, what
    /// is unfinished must be delivered again, and delivering finished records again is safe.
    ///
    /// # Errors
    ///
    /// Only if the receiver cannot go on at all. It waits out outages by itself.
    async fn receive(
        &self,
        deliveries: BoxStream<'static, Delivery>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), Error>;
}

/// A transport's account of one partition, for as long as it is assigned.
pub trait Progress: Send + Sync + 'static {
    /// Notes that the record at `offset` never needs to be delivered again. Must not block.
    fn finish(&self, offset: i64);

    /// Whether the partition has been taken away. Once true, it stays true: a partition that
    /// comes back gets a new account.
    fn is_revoked(&self) -> bool;

    /// The start of the receiver's database under which the partition was resumed.
    #[doc(hidden)]
    fn server_start(&self) -> Option<i64> {
        None
    }

    /// Revokes this account, and has the partition resumed again.
    #[doc(hidden)]
    fn start_over(&self) {}
}

/// A record that a receiver has yet to finish. Dropping it leaves the record unfinished.
pub struct Delivery {
    record: Record,
    position: Position,
    arrived: Instant,
    progress: Arc<dyn Progress>,
}

impl Delivery {
    /// A record that has just been read from `position`.
    pub fn new(record: Record, position: Position, progress: Arc<dyn Progress>) -> Self {
        Self {
            record,
            position,
            arrived: Instant::now(),
            progress,
        }
    }

    /// The record.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Where the record stands in its topic.
    pub fn position(&self) -> Position {
        self.position
    }

    /// When the transport read the record.
    pub fn arrived(&self) -> Instant {
        self.arrived
    }

    /// Whether the partition has gone to another consumer, which will deliver the record again.
    pub fn is_revoked(&self) -> bool {
        self.progress.is_revoked()
    }

    #[doc(hidden)]
    pub fn progress(&self) -> &dyn Progress {
        &*self.progress
    }

    /// Lets the partition's offset move past this record.
    pub fn finish(self) {
        self.progress.finish(self.position.offset());
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("record", &self.record)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
