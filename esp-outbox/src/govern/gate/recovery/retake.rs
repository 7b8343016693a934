//! Taking a business key again, for an execution that the ledger has forgotten.

use std::time::Duration;

use esp_core::{Action, Error};

use crate::govern::gate::execution::Intent;
use crate::govern::gate::ledger::{self, OfKey};
use crate::govern::gate::{Denial, Execution, ExecutionState, GateState, Outcome, attempts, rules};
use crate::store::database::Database;
use crate::store::recoveries::{self, Part};

/// How an execution that the ledger lacks has come to be known.
#[derive(Clone, Copy)]
pub(in crate::govern::gate) enum KnownFrom<'a> {
    /// This process made the call, and has this answer so far.
    Call(&'a Outcome),
    /// Its outcome was published.
    Published(&'a Outcome),
    /// Only that its ruling may have been acted on.
    Ruling,
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Writes an execution that the ledger lacks, unless another has its key. It publishes no outcome.
    pub(in crate::govern::gate) async fn retake(
        &self,
        conn: &mut Db::Connection,
        of_key: &OfKey,
        intent: &Intent,
        known_from: KnownFrom<'_>,
    ) -> Result<Option<Execution>, Error> {
        let known = match known_from {
            KnownFrom::Call(known) => Some(known),
            // An action in the database lost its effect too, whatever was published.
            KnownFrom::Published(known) => {
                Some(known).filter(|it| self.is_outside() || it.state == ExecutionState::Failed)
            }
            KnownFrom::Ruling => None,
        };
        let forgotten =
            Outcome::in_doubt("the database went back in time, and may have forgotten it");
        let outcome = known.unwrap_or(&forgotten);
        // One that is to run again must keep its ruling for that.
        let is_first_heard_of = (self.is_outside() || known.is_some())
            && ledger::use_up::<A, Db>(conn, &[&intent.ruling]).await?;

        if let Some(holder) = of_key
            .holder()
            .filter(|_| outcome.state != ExecutionState::Failed)
        {
            // A gate executes only under a free key, so what came before this one had no effect.
            let came_before = holder.is_forgotten || Some(holder.started_at) < intent.started_at;
            let is_outdated = holder.state.is_unsettled() && came_before;
            if !(is_outdated && outcome.state.had_effect()) {
                let has_happened = match known_from {
                    KnownFrom::Call(answer) => answer.state != ExecutionState::Running,
                    KnownFrom::Published(_) => is_first_heard_of,
                    KnownFrom::Ruling => false,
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
            self.correct(conn, holder, &replaced).await?;
        }
        if !matches!(known_from, KnownFrom::Ruling) {
            self.note_loss(conn).await?;
        }
        // A call that nobody has heard the end of may still be under way.
        let time_allowed = match self.is_outside() && outcome.state.is_unsettled() {
            true => self.deadline,
            false => Duration::ZERO,
        };
        let retaken = ledger::insert::<A, Db>(
            conn,
            vec![intent.clone()],
            outcome,
            time_allowed,
            known.is_none(),
        );
        let mut retaken = retaken.await?.pop();
        // An action in the database that may have been denied must not keep others from running again.
        if let Some(execution) = retaken
            .as_mut()
            .filter(|it| self.is_outside() && rules::holds(it.state))
        {
            execution.is_reserved = self.hold_again(conn, execution).await?;
        }
        Ok(retaken)
    }

    pub(super) async fn report(&self, count: usize, found: &str) -> Result<(), Error> {
        if count == 0 {
            return Ok(());
        }
        let detail = format!("the ledger had forgotten {count} {found}");
        recoveries::report(self.outbox.pool(), Part::Gate(A::CONTRACT.name()), detail).await
    }
}
