//! Describing a relay.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use esp_core::transport::Publish;

use crate::backoff::bounded;
use crate::publish::outbox::Outbox;
use crate::publish::timers::firing::{SetsTimers, TimerJobs};
use crate::store::database::Database;
use crate::telemetry::Health;

/// Publishes what is in the outbox, and deletes each row once the broker has acknowledged it.
///
/// Run one in every replica: they share the subjects among themselves.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// # let shop = producer(&sandbox, "shop").await?;
/// # let mut tx = outbox.pool().begin().await?;
/// # // The business rows are written through `tx` too.
/// # outbox.enqueue(&mut tx, shop.event(OrderPlaced { order_id: 7, cents: 4990 })).await?;
/// # tx.commit().await?;
/// # let publisher = sandbox.publisher();
/// # let stop = async { while outbox.status().await.is_ok_and(|it| !it.pending.is_empty()) { tokio::task::yield_now().await } };
/// // A service gives it `kafka.publisher()?` and `shutdown_signal()?`.
/// outbox.relay(publisher).run(stop).await;
/// assert_eq!(sandbox.settle().await?.events::<OrderPlaced>()?.len(), 1);
/// # Ok(()) }
/// ```
#[must_use = "a relay does nothing until it is run"]
pub struct Relay<Db: Database> {
    pub(super) outbox: Outbox<Db>,
    pub(super) publisher: Arc<dyn Publish>,
    pub(super) poll_interval: Duration,
    pub(super) shutdown_deadline: Duration,
    pub(super) lease: Duration,
    pub(super) keep_receipts: Option<Duration>,
    pub(super) timers: TimerJobs,
    pub(super) health: Health,
}

impl<Db: Database> Outbox<Db> {
    /// A relay from this outbox to `publisher`.
    pub fn relay(&self, publisher: impl Publish) -> Relay<Db> {
        Relay {
            outbox: self.clone(),
            publisher: Arc::new(publisher),
            poll_interval: Duration::from_millis(250),
            shutdown_deadline: Duration::from_secs(10),
            lease: Duration::from_secs(15),
            keep_receipts: None,
            timers: TimerJobs::default(),
            health: Health::new(),
        }
    }
}

impl<Db: Database> Relay<Db> {
    /// Sets how often an idle relay looks for rows that other processes wrote. The default is
    /// 250 ms. An enqueue in this process wakes it at once.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = bounded(interval);
        self
    }

    /// Sets how long a shutdown waits for records in flight. The default is 10 s.
    pub fn shutdown_deadline(mut self, deadline: Duration) -> Self {
        self.shutdown_deadline = bounded(deadline);
        self
    }

    /// Sets how long the other relays wait for one that has gone silent before they take over its
    /// subjects. The default is 15 s, and the least is 1 s.
    pub fn lease(mut self, length: Duration) -> Self {
        self.lease = bounded(length).max(Duration::from_secs(1));
        self
    }

    /// Keeps a [receipt](Outbox::receipts) of each record for this long, with its bytes, so that
    /// it can be [sent again](Outbox::resend). Set it alike on every relay.
    pub fn keep_receipts(mut self, time: Duration) -> Self {
        self.keep_receipts = Some(time.min(Duration::from_secs(100 * 365 * 24 * 3600)));
        self
    }

    /// Also fires the events that were [scheduled](Outbox::schedule) with this producer, or the timers
    /// of a ruler or a gate that no consumer runs. Call it for each.
    pub fn timers(mut self, of: &impl SetsTimers<Db>) -> Self {
        self.timers.0.extend(of.timer_jobs(&self.outbox).0);
        self
    }

    /// A view of this relay that outlives it. It is ready while it renews its leases and its sends
    /// do not fail, so with nothing to send it knows nothing of the broker.
    pub fn health(&self) -> Health {
        self.health.clone()
    }
}

impl<Db: Database> fmt::Debug for Relay<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay")
            .field("lease", &self.lease)
            .field("poll_interval", &self.poll_interval)
            .field("shutdown_deadline", &self.shutdown_deadline)
            .finish_non_exhaustive()
    }
}
