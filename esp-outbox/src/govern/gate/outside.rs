//! Calling another system, once the intent is in the ledger.

use std::time::Duration;

use esp_core::{Action, Error, ErrorKind};
use tokio::time::{Instant, sleep, timeout_at};

use super::case::Case;
use super::decide::Outside;
use super::execution::Intent;
use super::ledger::OfKey;
use super::recovery::Source;
use super::{
    Denial, Ending, Execution, ExecutionState, GateState, Outcome, OutsidePermit, attempts, ledger,
};
use crate::backoff::Backoff;
use crate::consume::handler::{HandlerError, guard};
use crate::store::database::{Database, Session, Tx};

/// Nobody else has a call's answer, so it is worth waiting out an outage of this length for.
const TIME_TO_RECORD: Duration = Duration::from_secs(30);

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Takes the business key and commits. Gives the execution, and the deadline of its call.
    pub(super) async fn commit_intent(
        &self,
        mut tx: Tx<'_, Db>,
        case: &Case<'_, A>,
    ) -> Result<(Execution, Instant), HandlerError> {
        // Taken before the ledger's own, so that we stop waiting before anyone may settle.
        let deadline = Instant::now() + self.deadline;
        let taken = ledger::take::<A, Db>(&mut tx, &case.intent(), self.deadline).await;
        let taken = taken.map_err(HandlerError::ours)?;
        // Before the commit, so that a recovery which begins just after it finds the call.
        (self.calls).begin(taken.intent(), (deadline + TIME_TO_RECORD).into_std());
        let committed = tx.commit().await;
        committed.inspect_err(|_| self.calls.call_off(&taken.ruling))?;
        Ok((taken, deadline))
    }

    pub(super) async fn call_outside(
        &self,
        case: &Case<'_, A>,
        (taken, deadline): (Execution, Instant),
        call: &Outside<A>,
    ) -> Result<Ending, HandlerError> {
        let permit = OutsidePermit {
            action: case.action,
            ruling: case.ruling,
            idempotency_key: &taken.idempotency_key,
            deadline: deadline.into_std(),
        };
        let answer = match deadline.checked_duration_since(Instant::now()) {
            // Somebody may have settled it by now, so the call must not start.
            None => Outcome::failed("the deadline passed before the call was made"),
            Some(left) => guard(left, call(permit))
                .await
                .unwrap_or_else(Outcome::in_doubt),
        };
        self.calls.answer(&taken.ruling, &answer);

        let (intent, give_up) = (taken.intent(), Instant::now() + TIME_TO_RECORD);
        let recorded = timeout_at(give_up, self.keep_recording(&intent, &answer)).await;
        let error = match recorded {
            Ok(Ok(Some(execution))) => return Ok(Ending::Executed(execution.into())),
            Ok(Ok(None)) => Error::new(
                ErrorKind::Conflict,
                "another execution has its business key",
            ),
            Ok(Err(error)) => error,
            Err(_) => Error::new(
                ErrorKind::Unavailable,
                "the call's answer is not recorded yet",
            ),
        };
        Err(HandlerError::ours(error))
    }

    async fn keep_recording(
        &self,
        intent: &Intent,
        answer: &Outcome,
    ) -> Result<Option<Execution>, Error> {
        let mut failures = 0_u32;
        loop {
            let error = match self.record_answer(intent, answer).await {
                Ok(recorded) => return Ok(recorded),
                Err(error) => error,
            };
            // At once, because the process may be killed before the database is back.
            if failures == 0 {
                let (ruling, state, detail) = (&intent.ruling, answer.state, &answer.detail);
                tracing::error!(
                    action = A::CONTRACT.name(),
                    "the call under {ruling} ended {state} ({detail}), and is in doubt until that \
                     can be recorded: {error:#}"
                );
            }
            if !error.is_retryable() {
                return Err(error);
            }
            failures = failures.saturating_add(1);
            sleep(Backoff::OUTAGE.after(failures)).await;
        }
    }

    /// Gives `None` if the database has forgotten the execution, and another has its key.
    pub(super) async fn record_answer(
        &self,
        intent: &Intent,
        answer: &Outcome,
    ) -> Result<Option<Execution>, Error> {
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let of_key = OfKey::lock::<A, Db>(&mut tx, &intent.business_key).await?;
        let execution = match of_key.under(&intent.ruling).cloned() {
            Some(known) if known.awaits_its_answer || known.is_forgotten => {
                Some(self.record(&mut tx, known, answer.clone(), None).await?)
            }
            Some(known) => Some(self.record_late(&mut tx, known, answer, &of_key).await?),
            None => match self
                .retake(&mut tx, &of_key, intent, Source::Call(answer))
                .await?
            {
                Some(retaken) => Some(self.record(&mut tx, retaken, answer.clone(), None).await?),
                None => None,
            },
        };
        tx.commit().await?;
        self.calls.recorded(&intent.ruling);
        self.outbox.wake().notify_one();
        Ok(execution)
    }

    async fn record_late(
        &self,
        conn: &mut Db::Connection,
        execution: Execution,
        answer: &Outcome,
        of_key: &OfKey,
    ) -> Result<Execution, Error> {
        let (settled, late) = (execution.state, answer.state);
        if execution.settled_by.is_none() || late == ExecutionState::InDoubt {
            return Ok(execution);
        }
        let detail = format!(
            "it was settled as {settled}, and then its call ended {late}: {}",
            answer.detail
        );
        let about = execution.intent().about();
        attempts::log::<A, Db>(conn, &about, &Denial::Conflict.because(&detail)).await?;
        // The key was freed on a mistake, so take it back before a new ruling can use it.
        if settled == ExecutionState::Failed && late != settled && of_key.holder().is_none() {
            return (self.record(conn, execution, Outcome::in_doubt(detail), None)).await;
        }
        Ok(execution)
    }
}
