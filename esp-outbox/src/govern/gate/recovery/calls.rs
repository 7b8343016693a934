//! The outside calls that this process has made, for a database that forgets them.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use esp_core::{Action, Error, EventRef};

use super::Source;
use crate::govern::gate::execution::Intent;
use crate::govern::gate::ledger::{self, OfKey};
use crate::govern::gate::{ExecutionState, GateState, Outcome};
use crate::store::database::{Database, Session};

/// Some thousands of calls. Older ones have long had their offsets and outcomes in Kafka.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(in crate::govern::gate) struct Calls {
    memory: Mutex<Memory>,
    /// Held while they are being written back.
    writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Memory {
    /// Oldest first.
    calls: VecDeque<Call>,
    bytes: usize,
    /// The start of the database that is known to have them all.
    written_under: Option<i64>,
}

#[derive(Clone)]
struct Call {
    intent: Intent,
    answer: Outcome,
    /// Set until its answer is recorded: how long its own task may keep trying to do that.
    busy_until: Option<Instant>,
}

impl Call {
    fn size(&self) -> usize {
        // The rest, with the longest detail.
        self.intent.ruling_record.size() + 2500
    }

    fn has_answer(&self) -> bool {
        self.answer.state != ExecutionState::Running
    }

    fn is_left_unrecorded(&self, now: Instant) -> bool {
        self.has_answer() && self.busy_until.is_some_and(|until| until <= now)
    }
}

impl Calls {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(in crate::govern::gate) fn begin(&self, intent: Intent, busy_until: Instant) {
        let call = Call {
            intent,
            answer: Outcome::running(""),
            busy_until: Some(busy_until),
        };
        let mut memory = self.memory();
        while memory.bytes + call.size() > MOST_BYTES
            && let Some(oldest) = memory.calls.pop_front()
        {
            memory.bytes -= oldest.size();
        }
        memory.bytes += call.size();
        memory.calls.push_back(call);
    }

    /// For a call that was never made.
    pub(in crate::govern::gate) fn call_off(&self, ruling: &EventRef) {
        let mut memory = self.memory();
        let place = (memory.calls.iter()).rposition(|call| call.intent.ruling == *ruling);
        if let Some(call) = place.and_then(|place| memory.calls.remove(place)) {
            memory.bytes -= call.size();
        }
    }

    pub(in crate::govern::gate) fn answer(&self, ruling: &EventRef, answer: &Outcome) {
        self.change(ruling, |call| call.answer = answer.clone());
    }

    pub(in crate::govern::gate) fn recorded(&self, ruling: &EventRef) {
        self.change(ruling, |call| call.busy_until = None);
    }

    fn change(&self, ruling: &EventRef, change: impl FnOnce(&mut Call)) {
        let mut memory = self.memory();
        let call = (memory.calls.iter_mut()).rfind(|call| call.intent.ruling == *ruling);
        call.map(change);
    }

    pub(super) fn busy_until(&self) -> Option<Instant> {
        self.memory()
            .calls
            .iter()
            .filter_map(|call| call.busy_until)
            .max()
    }

    /// Whether the database that started thus is known to have every call.
    pub(super) fn are_written_under(&self, server_start: i64) -> bool {
        let mut memory = self.memory();
        if memory.calls.is_empty() {
            memory.written_under = Some(server_start);
        }
        memory.written_under == Some(server_start)
    }
}

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) async fn write_calls_back(&self, server_start: i64) -> Result<(), Error> {
        let _turn = self.calls.writing.lock().await;
        let (are_written, now) = (self.calls.are_written_under(server_start), Instant::now());
        let is_unsure = |call: &&Call| !are_written || call.is_left_unrecorded(now);
        let unsure = Vec::from_iter(self.calls.memory().calls.iter().filter(is_unsure).cloned());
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
        self.calls.memory().written_under = Some(server_start);
        Ok(())
    }

    /// An answer that can never be recorded leaves its execution in doubt, and holds up no other.
    async fn record_remembered(&self, Call { intent, answer, .. }: &Call) -> Result<(), Error> {
        match self.record_answer(intent, answer).await {
            Err(error) if !error.is_retryable() => {
                let (action, ruling) = (A::CONTRACT.name(), &intent.ruling);
                tracing::error!(action, "the call under {ruling} stays in doubt: {error:#}");
                self.retake_running(intent).await?;
                self.calls.recorded(ruling);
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
                Source::Call(&Outcome::running("")),
            )
            .await?;
        }
        tx.commit().await
    }
}
