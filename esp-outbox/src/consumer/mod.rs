//! The idempotent consumer.
//!
//! `intake` opens records, and the dead letters that `redrive` finds, in order. `lanes` queues them by
//! subject, and `dispatch` hands them to workers. `transaction` and `effect` are the workers, and
//! `attempt` decides what follows a failure.

mod attempt;
mod builder;
mod counts;
mod deprecation;
mod dispatch;
mod effect;
mod housekeeping;
mod inbox;
mod intake;
mod job;
mod lanes;
mod obstacles;
mod plan;
mod redrive;
mod replay;
mod sequence;
mod sharing;
mod span;
mod transaction;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use esp_core::__private::{Opened, Opener, in_replay};
use esp_core::transport::{Delivery, Receive};
use esp_core::{Deployment, Draft, Error, ReplayMode};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tokio::sync::Notify;

pub use builder::ConsumerBuilder;
pub use counts::Counts;
pub use replay::{Replay, ReplayProgress, Replayed, Simulated, Simulation, WouldHave};
pub use sequence::OnGap;

use crate::backoff::Backoff;
use crate::database::Database;
use crate::gate::AnyGate;
use crate::handler::{Erased, Scope, guard};
use crate::telemetry::{Health, Trouble};
use crate::{HandlerError, Outbox};

/// Handlers behind an inbox: each event changes the database once, however often it is delivered.
///
/// Give it to `esp_kafka::Kafka::consume` to run it. It is cheap to clone.
pub struct Consumer<Db: Database> {
    shared: Arc<Shared<Db>>,
}

struct Shared<Db: Database> {
    name: String,
    outbox: Outbox<Db>,
    opener: Arc<Opener>,
    /// By route.
    handlers: Arc<[Erased<Db>]>,
    gates: Vec<Arc<dyn AnyGate<Db>>>,
    sequenced: sequence::Sequenced,
    tuning: Tuning,
    counters: counts::Counters,
    health: Health,
    /// Set by the testkit, so that no retry waits.
    is_hurried: AtomicBool,
    deprecations: deprecation::Warnings,
    /// Says that a dead letter may have become due.
    letter_due: Notify,
    replaying: Option<replay::Replaying>,
}

impl<Db: Database> Shared<Db> {
    /// The mode of a replay that must cause no consequence.
    fn harmless_mode(&self) -> Option<ReplayMode> {
        let mode = self.replaying.as_ref().map(|replaying| replaying.mode);
        mode.filter(|mode| *mode != ReplayMode::Live)
    }

    /// `time`, unless it is a test that would spend it.
    fn unless_hurried(&self, time: Duration) -> Duration {
        if self.is_hurried.load(Relaxed) {
            Duration::ZERO
        } else {
            time
        }
    }

    /// Whether a replay keeps events from this handler. A simulation reports what it would do instead.
    fn withholds(&self, route: usize) -> bool {
        let only_projects = matches!(
            self.handlers[route],
            Erased::Transactional {
                only_projects: true,
                ..
            } | Erased::Passing
        );
        !only_projects
            && self
                .harmless_mode()
                .is_some_and(|mode| mode != ReplayMode::Simulation)
    }

    /// Runs a transactional handler on one event, or on several if it takes batches, and returns what it emitted.
    async fn handle(
        &self,
        conn: &mut Db::Connection,
        events: &[&Opened],
    ) -> Result<Vec<Draft>, HandlerError> {
        let Some(Erased::Transactional { run, .. }) =
            events.first().map(|first| &self.handlers[first.route])
        else {
            return Err(HandlerError::misrouted());
        };
        let mut drafts = Vec::new();
        let running = guard(
            self.tuning.deadline,
            run(
                events,
                Scope {
                    conn,
                    emitted: &mut drafts,
                },
            ),
        );
        match self.harmless_mode() {
            Some(_) => in_replay(running).await?,
            None => running.await?,
        }
        Ok(drafts)
    }
}

#[derive(Debug, Clone, Copy)]
struct Tuning {
    transactions: usize,
    events_per_transaction: usize,
    effects: usize,
    attempts: u32,
    backoff: Backoff,
    deadline: Duration,
    schema_wait: Duration,
    inbox_margin: Duration,
}

impl<Db: Database> Consumer<Db> {
    /// Starts to describe a consumer whose inbox is in `outbox`'s database.
    ///
    /// `name` is its consumer group and names its inbox. Replicas share a name. Under a new name,
    /// every event is handled again.
    pub fn builder(
        name: impl Into<String>,
        outbox: &Outbox<Db>,
        deployment: &Deployment,
    ) -> ConsumerBuilder<Db> {
        ConsumerBuilder::new(name.into(), outbox.clone(), deployment)
    }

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
    pub async fn has_due_letters(&self) -> Result<bool, Error> {
        crate::dead_letters::queue::any_due(self.shared.outbox.pool(), &self.shared.name).await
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

    async fn receive(
        &self,
        deliveries: BoxStream<'static, Delivery>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), Error> {
        let _running = self.shared.health.start();
        self.shared.opener.check_keyring().await?;
        dispatch::run(&self.shared, deliveries, stop).await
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
