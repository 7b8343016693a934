//! What the tasks of one consumer share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use esp_core::__private::{Emission, Opened, Opener, in_replay};
use esp_core::transport::{History, Range};
use esp_core::{Draft, ReplayMode};
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::elsewhere::HandledElsewhere;
use super::sequence::Sequenced;
use super::{counts, deprecation, pauses};
use crate::backoff::Backoff;
use crate::consume::gate_step::GateStep;
use crate::consume::handler::{Erased, HandlerError, Scope, guard};
use crate::keys::handle::Keys;
use crate::keys::store::ErasedPerson;
use crate::publish::outbox::Outbox;
use crate::publish::timers::firing::TimerJobs;
use crate::store::database::Database;
use crate::telemetry::Health;

pub(super) struct ConsumerState<Db: Database> {
    pub(super) name: String,
    pub(super) outbox: Outbox<Db>,
    pub(super) opener: Arc<Opener>,
    /// By route.
    pub(super) handlers: Arc<[Erased<Db>]>,
    pub(super) gates: Vec<Arc<dyn GateStep<Db>>>,
    pub(super) timers: TimerJobs,
    pub(super) chores: Vec<Chore>,
    pub(super) on_erasure: Option<OnErasure<Db>>,
    pub(super) sequenced: Sequenced,
    pub(super) tuning: Tuning,
    pub(super) counters: counts::Counters,
    pub(super) health: Health,
    /// Set by the testkit, so that no retry waits.
    pub(super) is_hurried: AtomicBool,
    pub(super) deprecations: deprecation::Warnings,
    /// Says that a dead letter may have become due.
    pub(super) letter_due: Notify,
    pub(super) handled_types: BTreeSet<String>,
    pub(super) elsewhere: HandledElsewhere,
    pub(super) pauses: pauses::Pauses,
    /// How often something has looked like an outage while the database answered.
    pub(super) inferred_outages: AtomicU64,
    pub(super) replaying: Option<Replaying>,
}

impl<Db: Database> ConsumerState<Db> {
    /// The mode of a replay that must cause no consequence.
    pub(super) fn harmless_mode(&self) -> Option<ReplayMode> {
        let mode = self.replaying.as_ref().map(|replaying| replaying.mode);
        mode.filter(|mode| *mode != ReplayMode::Live)
    }

    /// Has each gate read ahead in `log`, on the topics as this consumer names them.
    pub(super) fn read_ahead_in(&self, log: &Arc<dyn History>) {
        for gate in &self.gates {
            gate.read_ahead_in(Arc::clone(log), &self.opener);
        }
    }

    /// `time`, unless it is a test that would spend it.
    pub(super) fn unless_hurried(&self, time: Duration) -> Duration {
        if self.is_hurried.load(Relaxed) {
            Duration::ZERO
        } else {
            time
        }
    }

    /// Whether a replay keeps events from this handler. A simulation reports what it would do instead.
    pub(super) fn withholds(&self, route: usize) -> bool {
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
    pub(super) async fn handle(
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
pub(super) struct Tuning {
    pub(super) transactions: usize,
    pub(super) events_per_transaction: usize,
    pub(super) effects: usize,
    pub(super) attempts: u32,
    pub(super) backoff: Backoff,
    pub(super) deadline: Duration,
    pub(super) schema_wait: Duration,
    pub(super) inbox_margin: Duration,
}

/// What makes a copy of a consumer a replay.
pub(super) struct Replaying {
    pub(super) mode: ReplayMode,
    pub(super) range: Range,
    pub(super) live_name: String,
    pub(super) only_retractions: bool,
}

/// Tidying up that a higher floor has a consumer do whenever it purges its inbox.
pub(crate) type Chore =
    Arc<dyn Fn() -> BoxFuture<'static, Result<(), esp_core::Error>> + Send + Sync>;

/// A handler of erasures, with the keys whose store has their log.
pub(super) struct OnErasure<Db: Database> {
    pub(super) keys: Keys,
    /// The latest erasure for which their cache has been cleared.
    pub(super) cleared_up_to: AtomicI64,
    pub(super) handle: HandleErasure<Db>,
}

type HandleErasure<Db> = Box<
    dyn for<'a> Fn(&'a ErasedPerson, Scope<'a, Db>) -> BoxFuture<'a, Result<(), HandlerError>>
        + Send
        + Sync,
>;
