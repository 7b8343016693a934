//! The consumer, as a transport sees it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use async_trait::async_trait;
use esp_core::Error;
use esp_core::transport::{Delivery, History, Positions, Receive};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use super::replicas::presence::Presence;
use super::{ConsumerState, Counts, dispatch, erasures, resume};
use crate::consume::dead_letters::queue;
use crate::publish::timers::firing::TimerJobs;
use crate::store::database::Database;
use crate::telemetry::{Health, Trouble};

/// Handlers behind an inbox: each event changes the database once, however often it is delivered.
///
/// Give it to `esp_kafka::Kafka::consume` to run it. It is cheap to clone.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// async fn invoice(placed: &Envelope<OrderPlaced>, mut cx: Projection<'_, Sqlite>) -> Result<(), HandlerError> {
///     sqlx::query("INSERT INTO invoices VALUES ($1)").bind(placed.data().cents).execute(cx.db()).await?;
///     Ok(())
/// }
///
/// sandbox.add(&Consumer::builder("invoicing", &outbox, &deployment).project(invoice).build()?);
/// sandbox.given([OrderPlaced { order_id: 7, cents: 4990 }]).await?;
/// sandbox.redeliver().await?;
/// assert_eq!(invoices(&outbox).await?, [4990]);
/// # Ok(()) }
/// ```
pub struct Consumer<Db: Database> {
    pub(super) shared: Arc<ConsumerState<Db>>,
}

impl<Db: Database> Consumer<Db> {
    /// What has become of the records that this process was given.
    pub fn counts(&self) -> Counts {
        self.shared.counters.read()
    }

    /// A view of this consumer and its clones. It is ready while it is in its group, and Kafka, the
    /// database and all that its handlers need answer.
    pub fn health(&self) -> Health {
        self.shared.health.clone()
    }

    #[doc(hidden)]
    pub fn hurry(&self) {
        self.shared.is_hurried.store(true, Relaxed);
    }

    #[doc(hidden)]
    pub fn read_ahead_in(&self, log: &Arc<dyn History>) {
        self.shared.read_ahead_in(log);
    }

    #[doc(hidden)]
    pub fn timer_jobs(&self) -> &TimerJobs {
        &self.shared.timers
    }

    #[doc(hidden)]
    pub async fn follow_erasures(&self) -> Result<(), Error> {
        erasures::follow(&self.shared).await
    }

    #[doc(hidden)]
    pub async fn has_due_letters(&self) -> Result<bool, Error> {
        queue::any_due(self.shared.outbox.pool(), &self.shared.name).await
    }
}

#[async_trait]
impl<Db: Database> Receive for Consumer<Db> {
    fn group(&self) -> &str {
        &self.shared.name
    }

    fn topics(&self) -> Vec<String> {
        self.shared.opener.topics()
    }

    fn set_connected(&self, is_connected: bool) {
        self.shared.health.set(Trouble::Kafka, !is_connected);
    }

    fn positions(&self) -> Option<Positions> {
        let resumer = resume::Resumer::new(Arc::clone(&self.shared));
        Some(Positions(Arc::new(resumer)))
    }

    fn busy_until(&self) -> Option<Instant> {
        (self.shared.gates.iter())
            .filter_map(|gate| gate.busy_until())
            .max()
    }

    async fn receive(
        &self,
        deliveries: BoxStream<'static, Delivery>,
        mut stop: BoxFuture<'static, ()>,
    ) -> Result<(), Error> {
        let _running = self.shared.health.start();
        self.shared.opener.check_keyring().await?;
        let mut presence = Presence::new(&self.shared);
        let has_joined = tokio::select! {
            () = presence.join() => true,
            () = &mut stop => false,
        };
        let mut ended = Ok(());
        if has_joined {
            let stopping = CancellationToken::new();
            let cancel = stopping.clone();
            let dispatching = dispatch::run(
                &self.shared,
                deliveries,
                stop.map(move |()| cancel.cancel()).boxed(),
            );
            // The testkit fires them itself, so that it knows when nothing more follows.
            let none = TimerJobs::default();
            let timers = if self.shared.is_hurried.load(Relaxed) {
                &none
            } else {
                &self.shared.timers
            };
            tokio::select! {
                result = timers.beside(&stopping, Box::pin(dispatching)) => ended = result,
                never = presence.keep() => match never {},
            }
        }
        presence.leave().await;
        ended
    }
}

impl<Db: Database> Clone for Consumer<Db> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
        }
    }
}

impl<Db: Database> fmt::Debug for Consumer<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("name", &self.shared.name)
            .field("topics", &self.topics())
            .finish_non_exhaustive()
    }
}
