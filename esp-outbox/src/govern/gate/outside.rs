//! Calling another system, once the intent is in the ledger.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use esp_core::{Action, Error, ErrorKind};
use tokio::time::{Instant, sleep, timeout};

use super::calls::{Answer, TIME_TO_RECORD};
use super::decision::{DueCall, count_execution};
use super::execution::{About, Intent};
use super::ledger::{self, Change, OfKey};
use super::recovery::retake::KnownFrom;
use super::state::Executor;
use super::{
    Denial, Ending, Execution, ExecutionState, GateState, Outcome, OutsidePermit, attempts,
};
use crate::backoff::Backoff;
use crate::consume::handler::{HandlerError, guard};
use crate::store::database::{Database, Session};

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) async fn call_outside(&self, due: DueCall<A>) -> Result<Ending, HandlerError> {
        let Executor::Outside(call) = &self.executor else {
            return Err(HandlerError::misrouted());
        };
        let permit = OutsidePermit {
            action: due.ruled.action(),
            ruling: due.ruled.ruling(),
            idempotency_key: &due.execution.idempotency_key,
            try_key: &due.execution.try_key,
            deadline: due.deadline.into_std(),
        };
        // The commit, and the checks of its neighbours, may have taken a while.
        let withdrawn = self.withdrawn_since(due.view, &due.execution.about()).await;
        let outcome = match (
            withdrawn,
            due.deadline.checked_duration_since(Instant::now()),
        ) {
            (Ok(Some(denied)), _) => Outcome::not_sent(denied.detail),
            (Err(error), _) => Outcome::not_sent(format_args!("{error:#}")),
            // Somebody may have settled it by now, so the call must not start.
            (_, None) => Outcome::failed("the deadline passed before the call was made"),
            (_, Some(left)) => guard(left, call(permit))
                .await
                .unwrap_or_else(Outcome::in_doubt),
        };
        if outcome.state == ExecutionState::InDoubt {
            tracing::warn!(
                action = A::CONTRACT.name(),
                execution = due.execution.id,
                "the call is in doubt until it is settled: {}",
                outcome.detail
            );
        }
        self.calls.answer(due.execution.try_id(), &outcome);
        if outcome.is_unsent
            && let Some(attempt) = self.put_off(&due, &outcome).await
        {
            return Ok(Ending::Denied(attempt.into()));
        }

        let recorded = timeout(TIME_TO_RECORD, self.record_call(due.execution, outcome)).await;
        let error = match recorded {
            Ok(Ok(Some(execution))) => {
                count_execution::<A>(&execution);
                return Ok(Ending::Executed(execution.into()));
            }
            Ok(Ok(None)) => Error::new(
                ErrorKind::Conflict,
                "the ledger no longer has it, or another execution has its business key",
            ),
            Ok(Err(error)) => error,
            Err(_) => Error::new(
                ErrorKind::Unavailable,
                "the call's answer is not recorded yet",
            ),
        };
        Err(HandlerError::ours(error))
    }

    /// Records an answer together with the others that wait, so that calls which end at once need
    /// one connection. If that fails, or its row is not as it was left, it is recorded alone.
    async fn record_call(
        &self,
        execution: Execution,
        outcome: Outcome,
    ) -> Result<Option<Execution>, Error> {
        if outcome.is_unsent {
            return self.keep_recording(&execution.intent(), &outcome).await;
        }
        let answer = self.answers.add(execution, outcome);
        {
            let _recording = self.answers.recording.lock().await;
            let waiting = self.answers.take_with(&answer);
            if !waiting.is_empty()
                && let Err(error) = self.record_together(&waiting).await
            {
                tracing::debug!("answers are recorded one by one: {error:#}");
            }
        }
        if !answer.is_recorded.load(Relaxed) {
            return self
                .keep_recording(&answer.execution.intent(), &answer.outcome)
                .await;
        }
        let mut execution = answer.execution.clone();
        execution.set(answer.outcome.clone(), None);
        Ok(Some(execution))
    }

    async fn record_together(&self, answers: &[Arc<Answer>]) -> Result<(), Error> {
        let keys = Vec::from_iter(
            answers
                .iter()
                .map(|it| About::key(&it.execution.business_key)),
        );
        let changes = Vec::from_iter(
            answers
                .iter()
                .map(|it| Change::new(&it.execution, &it.outcome)),
        );
        // After the database has gone back, two may have one id, and which was changed is unknown.
        let ids: HashSet<_> = answers.iter().map(|it| it.execution.id).collect();
        if ids.len() < answers.len() {
            return Ok(());
        }
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        ledger::lock::<A, Db>(&mut tx, &keys).await?;
        let mut events = Vec::new();
        let changed = self
            .record_all(&mut tx, &changes, None, &mut events)
            .await?;
        self.outbox.insert(&mut tx, &events).await?;
        tx.commit().await?;
        for answer in answers
            .iter()
            .filter(|it| changed.contains_key(&it.execution.id))
        {
            answer.is_recorded.store(true, Relaxed);
            self.calls.recorded(answer.execution.try_id());
        }
        self.outbox.wake().notify_one();
        Ok(())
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

    /// Gives `None` if the execution's row is gone, and another has its key or nothing was sent.
    pub(super) async fn record_answer(
        &self,
        intent: &Intent,
        answer: &Outcome,
    ) -> Result<Option<Execution>, Error> {
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let of_key = OfKey::lock::<A, Db>(&mut tx, &intent.business_key).await?;
        let known = of_key.under(&intent.ruling).cloned();
        let is_gone = known.as_ref().is_none_or(|it| it.follows(intent.try_id()));
        if answer.is_unsent && is_gone {
            self.calls.call_off(intent.try_id());
            return tx.commit().await.map(|()| None);
        }
        let execution = match known {
            Some(known) if known.awaits_its_answer || known.is_forgotten => {
                Some(self.record(&mut tx, known, answer.clone(), None).await?)
            }
            Some(known) => Some(self.record_late(&mut tx, known, answer, &of_key).await?),
            None => match self
                .retake(&mut tx, &of_key, intent, KnownFrom::Call(answer))
                .await?
            {
                Some(retaken) => Some(self.record(&mut tx, retaken, answer.clone(), None).await?),
                None => None,
            },
        };
        tx.commit().await?;
        self.calls.recorded(intent.try_id());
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
        let is_wrongly_failed = settled == ExecutionState::Failed && late != settled;
        if late == ExecutionState::InDoubt || (execution.settled_by.is_none() && !is_wrongly_failed)
        {
            return Ok(execution);
        }
        let detail = format!(
            "it was settled as {settled}, and then its call ended {late}: {}",
            answer.detail
        );
        let about = execution.about();
        attempts::log::<A, Db>(conn, &about, &Denial::Conflict.because(&detail)).await?;
        // The key was freed on a mistake, so take it back before a new ruling can use it.
        if is_wrongly_failed && of_key.holder().is_none() {
            return (self.record(conn, execution, Outcome::in_doubt(detail), None)).await;
        }
        Ok(execution)
    }
}
