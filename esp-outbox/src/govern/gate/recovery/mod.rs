//! Bringing a ledger that went back in time up to what has happened in the world.
//!
//! Three things outlive the database: the `calls` that a process remembers, the `outcomes` in
//! Kafka, and the rulings that its consumer group has passed, which are put in doubt here. After the
//! database has started anew, the `fence` keeps the gate shut until they have been looked at.
//! Every step can be done twice, and changes nothing where nothing was lost.

mod calls;
mod fence;
mod outcomes;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use esp_core::transport::{History, Record};
use esp_core::{Action, Error, Verdict};

pub(super) use self::calls::Calls;
pub(super) use self::fence::Fence;
pub(super) use self::outcomes::Outcomes;
use super::case::{Case, Role, check_trust};
use super::execution::Intent;
use super::ledger::{self, OfKey};
use super::{Denial, Execution, ExecutionState, Gate, GateState, Outcome, attempts};
use crate::store::database::{Database, Session};
use crate::store::recoveries::{self, Part};

/// The steps of a gate's recovery, for its consumer to take in this order.
#[async_trait]
pub(crate) trait Recover: Send + Sync {
    /// Restores the calls that this process made. It costs nothing unless the database has started
    /// anew or an answer is unrecorded.
    async fn write_back(&self, server_start: i64) -> Result<(), Error>;

    /// Whether the database has started anew since the ledger was last checked.
    async fn is_shut(&self, server_start: i64) -> Result<bool, Error>;

    /// Takes the keys of the executions whose outcomes are in `log`.
    async fn read_outcomes(&self, log: &dyn History) -> Result<(), Error>;

    /// Puts in doubt a ruling that may have been acted on, unless the ledger knows what came of it.
    /// Says whether it did.
    async fn doubt(&self, ruling: &Record) -> Result<bool, Error>;

    /// Whether any process has found a call or an outcome that the ledger lacked.
    async fn has_lost(&self) -> Result<bool, Error>;

    /// Lets every process execute again, unless the database has started anew once more.
    async fn open_fence(
        &self,
        server_start: i64,
        consumer: &str,
        has_mended_loss: bool,
    ) -> Result<(), Error>;

    fn calls_outside(&self) -> bool;

    /// Until when a call under way may need for its answer and the record of it.
    fn busy_until(&self) -> Option<std::time::Instant>;
}

#[async_trait]
impl<A: Action, Db: Database> Recover for GateState<A, Db> {
    async fn write_back(&self, server_start: i64) -> Result<(), Error> {
        self.write_calls_back(server_start).await
    }

    async fn is_shut(&self, server_start: i64) -> Result<bool, Error> {
        let checked = self.last_check().await?.server_start;
        Ok(self.fence.is_shut(checked, server_start))
    }

    async fn read_outcomes(&self, log: &dyn History) -> Result<(), Error> {
        self.retake_from_outcomes(log).await
    }

    async fn doubt(&self, record: &Record) -> Result<bool, Error> {
        let Some(intent) = self.admitted_by(record).await? else {
            return Ok(false);
        };
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let facts = ledger::lock::<A, Db>(&mut tx, &intent.about()).await?;
        // A call may have been made before the proposal was closed, and is not undone with the database.
        let is_spent = facts.ruling_spent || (facts.proposal_closed && !self.calls_outside());
        let of_key = OfKey::lock::<A, Db>(&mut tx, &intent.business_key).await?;
        let mut doubted = None;
        match of_key.under(&intent.ruling) {
            Some(known) if known.ruling_record.value().is_none() => {
                ledger::attach_ruling::<Db>(&mut tx, known.id, record).await?;
            }
            None if !is_spent => {
                doubted = self
                    .retake(&mut tx, &of_key, &intent, Source::Ruling)
                    .await?
            }
            _ => {}
        }
        tx.commit().await.map(|()| doubted.is_some())
    }

    async fn has_lost(&self) -> Result<bool, Error> {
        Ok(self.last_check().await?.has_lost)
    }

    async fn open_fence(
        &self,
        server_start: i64,
        consumer: &str,
        has_mended_loss: bool,
    ) -> Result<(), Error> {
        self.note_checked(server_start, Some(consumer), has_mended_loss)
            .await
    }

    fn calls_outside(&self) -> bool {
        matches!(self.effect, super::decide::Effect::Outside(_))
    }

    fn busy_until(&self) -> Option<std::time::Instant> {
        self.calls.busy_until()
    }
}

/// How an execution that the ledger lacks has come to be known.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// This process made the call, and has this answer so far.
    Call(&'a Outcome),
    /// Its outcome was published.
    Published(&'a Outcome),
    /// Only that its ruling may have been acted on.
    Ruling,
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// What a genuine, admissible ruling would execute.
    async fn admitted_by(&self, record: &Record) -> Result<Option<Intent>, Error> {
        let Ok(opened) = self.open(record).await? else {
            return Ok(None);
        };
        let Role::Ruling(view, trusted) = &self.sources[opened.route].role else {
            return Ok(None);
        };
        let admits = |verdict| {
            matches!(
                verdict,
                Verdict::Admissible | Verdict::AdmissibleWithConditions
            )
        };
        let ruling = view(&*opened.input).filter(|(ruling, outcome)| {
            check_trust(ruling, trusted).is_ok() && admits(outcome.verdict())
        });
        let Some(ruling) = ruling else {
            return Ok(None);
        };
        let Ok(carried) = self.open(&ruling.1.proposal_record()).await? else {
            return Ok(None);
        };
        let case =
            (self.proposal(&carried)).and_then(|proposal| Case::make(record, ruling, proposal));
        Ok(case.ok().map(|case| case.intent()))
    }

    /// Writes an execution that the ledger lacks, unless another has its key. It publishes nothing.
    pub(super) async fn retake(
        &self,
        conn: &mut Db::Connection,
        of_key: &OfKey,
        intent: &Intent,
        source: Source<'_>,
    ) -> Result<Option<Execution>, Error> {
        let known = match source {
            Source::Call(known) => Some(known),
            // An action in the database lost its effect too, whatever was published.
            Source::Published(known) => {
                Some(known).filter(|it| self.calls_outside() || it.state == ExecutionState::Failed)
            }
            Source::Ruling => None,
        };
        let forgotten =
            Outcome::in_doubt("the database went back in time, and may have forgotten it");
        let outcome = known.unwrap_or(&forgotten);
        // One that is to run again must keep its ruling for that.
        let is_first_heard_of = (self.calls_outside() || known.is_some())
            && ledger::use_up::<A, Db>(conn, &intent.ruling).await?;

        if let Some(holder) = of_key
            .holder()
            .filter(|_| outcome.state != ExecutionState::Failed)
        {
            // A gate executes only under a free key, so what came before this one had no effect.
            let came_before = holder.is_forgotten || Some(holder.started_at) < intent.started_at;
            let is_outdated = holder.state.is_unsettled() && came_before;
            if !(is_outdated && outcome.state.had_effect()) {
                let has_happened = match source {
                    Source::Call(answer) => answer.state != ExecutionState::Running,
                    Source::Published(_) => is_first_heard_of,
                    Source::Ruling => false,
                };
                if has_happened && !is_outdated {
                    let detail = format!(
                        "the database forgot an execution that is {}, and execution {} has its key",
                        outcome.state, holder.id
                    );
                    attempts::log::<A, Db>(
                        conn,
                        &intent.about(),
                        &Denial::Conflict.because(detail),
                    )
                    .await?;
                }
                return Ok(None);
            }
            let replaced =
                Outcome::failed(format_args!("{} was executed in its place", intent.ruling));
            ledger::update::<A, Db>(conn, holder.id, &replaced, None).await?;
        }
        if !matches!(source, Source::Ruling) {
            self.note_loss(conn).await?;
        }
        // A call that nobody has heard the end of may still be under way.
        let time_allowed = match self.calls_outside() && outcome.state.is_unsettled() {
            true => self.deadline,
            false => Duration::ZERO,
        };
        let retaken = ledger::insert::<A, Db>(conn, intent, outcome, time_allowed, known.is_none());
        retaken.await.map(Some)
    }

    async fn report(&self, count: usize, found: &str) -> Result<(), Error> {
        if count == 0 {
            return Ok(());
        }
        let detail = format!("the ledger had forgotten {count} {found}");
        recoveries::report(self.outbox.pool(), Part::Gate(A::CONTRACT.name()), detail).await
    }
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Makes up for what the ledger has forgotten in a failover or a restore, from the outcomes in
    /// `log` and the calls that this process remembers. The gate keeps `log`, and from then on does
    /// this by itself whenever the database has started anew, before it executes anything. For that it
    /// looks at the database once a second, in a task that ends with the gate.
    ///
    /// Call it at start-up in each replica of a gate that is fed only by [`submit`](Self::submit).
    /// A consumer on Kafka does more than this for its gates.
    ///
    /// # Errors
    ///
    /// If the database, the log, the registry or the keyring is unavailable. Call it again.
    pub async fn recover(&self, log: impl History + 'static) -> Result<(), Error> {
        esp_core::__private::refuse_in_replay()?;
        self.shared.recover_with(Arc::new(log)).await
    }
}
