//! The idempotent consumer.
//!
//! `intake` opens records, and the dead letters that `redrive` finds, in order. `lanes` queues them by
//! subject, and `dispatch` hands them to workers. `transaction` and `effect` are the workers, and
//! `attempt` decides what follows a failure. `resume` tells the transport where each partition goes
//! on, which is how a database that went back in time gets its events again.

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
mod pauses;
mod plan;
mod redrive;
mod replay;
mod replicas;
mod resume;
mod sequence;
mod sharing;
mod span;
mod transaction;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use esp_core::__private::{Emission, Opened, Opener, in_replay};
use esp_core::transport::{Delivery, Positions, Receive};
use esp_core::{Deployment, Draft, Error, ReplayMode};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tokio::sync::Notify;

pub use builder::ConsumerBuilder;
pub use counts::Counts;
pub use replay::{Replay, ReplayProgress, Replayed, Simulated, Simulation, WouldHave};
pub use sequence::OnGap;

use crate::backoff::Backoff;
use crate::consume::handler::{Erased, HandlerError, Scope, guard};
use crate::govern::gate::AnyGate;
use crate::publish::outbox::Outbox;
use crate::store::database::Database;
use crate::telemetry::{Health, Trouble};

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
    handled_types: BTreeSet<String>,
    elsewhere: replicas::HandledElsewhere,
    pauses: pauses::Pauses,
    /// How often something has looked like an outage while the database answered.
    inferred_outages: AtomicU64,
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
        let Some((first, Erased::Transactional { run, .. })) = events
            .first()
            .map(|first| (first, &self.handlers[first.route]))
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
        // A handler that takes batches emits nothing.
        let mut emission = Emission::new(&self.name, &first.identity.event);
        Ok(drafts.into_iter().map(|it| emission.identify(it)).collect())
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
        crate::consume::dead_letters::queue::any_due(self.shared.outbox.pool(), &self.shared.name)
            .await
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
        let mut presence = replicas::Presence::new(&self.shared);
        let has_joined = tokio::select! {
            () = presence.join() => true,
            () = &mut stop => false,
        };
        let mut ended = Ok(());
        if has_joined {
            tokio::select! {
                result = dispatch::run(&self.shared, deliveries, stop) => ended = result,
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
