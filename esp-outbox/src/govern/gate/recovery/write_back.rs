//! Writing back the outside calls that this process remembers and the ledger lacks.

use std::time::Instant;

use esp_core::{Action, Error};

use super::retake::KnownFrom;
use crate::govern::gate::calls::Call;
use crate::govern::gate::execution::Intent;
use crate::govern::gate::ledger::{self, OfKey};
use crate::govern::gate::{ExecutionState, GateState, Outcome};
use crate::store::database::{Database, Session};

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) async fn write_calls_back(&self, server_start: i64) -> Result<(), Error> {
        let _turn = self.calls.writing.lock().await;
        let now = Instant::now();
        let unsure = self.calls.unsure_under(server_start, now);
        if !unsure.is_empty() {
            // What is written here must not pass for the last thing that the database knew.
            self.last_check().await?;
        }
        let mut forgotten = 0;
        for calls in unsure.chunks(1000) {
            let keys = calls
                .iter()
                .map(|call| &*call.intent.business_key)
                .collect();
            let states = ledger::states::<A, Db>(self.outbox.pool(), keys).await?;
            for call in calls {
                let stored = states.get(&call.intent.ruling).copied();
                let lacks_answer = call.is_left_unrecorded(now)
                    || stored.is_none_or(|it| {
                        it != call.answer.state
                            && matches!(it, ExecutionState::Running | ExecutionState::InDoubt)
                    });
                if call.has_answer() && lacks_answer {
                    self.record_remembered(call).await?;
                } else if stored.is_none() {
                    self.retake_running(&call.intent).await?;
                }
                forgotten += usize::from(stored.is_none());
            }
        }
        self.report(
            forgotten,
            "outside calls, which the process that made them has written back",
        )
        .await?;
        self.calls.note_written_under(server_start);
        Ok(())
    }

    /// An answer that can never be recorded leaves its execution in doubt, and holds up no other.
    async fn record_remembered(&self, Call { intent, answer, .. }: &Call) -> Result<(), Error> {
        match self.record_answer(intent, answer).await {
            Err(error) if !error.is_retryable() => {
                let (action, ruling) = (A::CONTRACT.name(), &intent.ruling);
                tracing::error!(action, "the call under {ruling} stays in doubt: {error:#}");
                self.retake_running(intent).await?;
                self.calls.recorded(intent.try_id());
                Ok(())
            }
            recorded => recorded.map(drop),
        }
    }

    async fn retake_running(&self, intent: &Intent) -> Result<(), Error> {
        let mut session = Session::open(self.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let of_key = OfKey::lock::<A, Db>(&mut tx, &intent.business_key).await?;
        if of_key.under(&intent.ruling).is_none() {
            self.retake(
                &mut tx,
                &of_key,
                intent,
                KnownFrom::Call(&Outcome::running("")),
            )
            .await?;
        }
        tx.commit().await
    }
}
