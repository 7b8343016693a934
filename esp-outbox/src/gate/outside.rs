//! Calling another system, once the intent is in the ledger.

use esp_core::{Action, Error};
use tokio::time::{Instant, sleep};

use super::case::Case;
use super::decide::Outside;
use super::{
    Denial, Ending, Execution, ExecutionState, Outcome, OutsidePermit, Shared, attempts, ledger,
};
use crate::HandlerError;
use crate::backoff::Backoff;
use crate::database::{Database, Session};
use crate::handler::guard;

/// With the outage's backoff, these span about half a minute.
const TRIES_TO_RECORD: u32 = 12;

impl<A: Action, Db: Database> Shared<A, Db> {
    pub(super) async fn call_outside(
        &self,
        case: &Case<'_, A>,
        intent: Execution,
        deadline: Instant,
        call: &Outside<A>,
    ) -> Result<Ending, HandlerError> {
        let permit = OutsidePermit {
            action: case.action,
            ruling: case.ruling,
            idempotency_key: &intent.idempotency_key,
            deadline: deadline.into_std(),
        };
        let answer = match deadline.checked_duration_since(Instant::now()) {
            // Somebody may have settled it by now, so the call must not start.
            None => Outcome::failed("the deadline passed before the call was made"),
            Some(left) => guard(left, call(permit))
                .await
                .unwrap_or_else(Outcome::in_doubt),
        };

        // Nobody else has this answer, so it is worth waiting out a short outage for.
        let mut failures = 0;
        loop {
            match self.record_answer(&intent, answer.clone()).await {
                Ok(execution) => return Ok(Ending::Executed(execution.into())),
                Err(error) if failures == TRIES_TO_RECORD || !error.is_retryable() => {
                    let (id, state, detail) = (intent.id, answer.state, answer.detail);
                    tracing::error!(
                        "execution {id} is in doubt, though the call ended {state} ({detail}): {error:#}"
                    );
                    return Err(HandlerError::ours(error));
                }
                Err(_) => failures += 1,
            }
            sleep(Backoff::OUTAGE.after(failures)).await;
        }
    }

    async fn record_answer(&self, intent: &Execution, answer: Outcome) -> Result<Execution, Error> {
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let mut execution = ledger::lock_execution::<A, Db>(&mut tx, intent.id).await?;
        if execution.awaits_its_answer {
            execution = self.record(&mut tx, execution, answer, None).await?;
        } else if execution.settled_by.is_some() && answer.state != ExecutionState::InDoubt {
            let (settled, late) = (execution.state, answer.state);
            let detail = format!(
                "it was settled as {settled}, and then its call ended {late}: {}",
                answer.detail
            );
            attempts::log::<A, Db>(
                &mut tx,
                &execution.about(),
                &Denial::Conflict.because(&detail),
            )
            .await?;
            // The key was freed on a mistake, so take it back before a new ruling can use it.
            if settled == ExecutionState::Failed
                && late != settled
                && ledger::key_is_free::<A, Db>(&mut tx, &execution).await?
            {
                execution = self
                    .record(&mut tx, execution, Outcome::in_doubt(detail), None)
                    .await?;
            }
        }
        tx.commit().await?;
        self.outbox.wake().notify_one();
        Ok(execution)
    }
}
