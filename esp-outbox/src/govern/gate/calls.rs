//! The outside calls that this process has made, for a database that forgets them.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::execution::{Intent, TryId};
use super::{Execution, ExecutionState, Outcome};

/// Nobody else has a call's answer, so it is worth waiting out an outage of this length for.
pub(super) const TIME_TO_RECORD: Duration = Duration::from_secs(30);
/// Some thousands of calls. Older ones have long had their offsets and outcomes in Kafka.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Calls {
    memory: Mutex<Memory>,
    /// Held while they are being written back.
    pub(super) writing: tokio::sync::Mutex<()>,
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
pub(super) struct Call {
    pub(super) intent: Intent,
    pub(super) answer: Outcome,
    /// Set until its answer is recorded: how long its own task may keep trying to do that.
    busy_until: Option<Instant>,
}

impl Call {
    fn size(&self) -> usize {
        // The rest, with the longest detail.
        self.intent.ruling_record.size() + 2500
    }

    pub(super) fn has_answer(&self) -> bool {
        self.answer.state != ExecutionState::Running
    }

    pub(super) fn is_left_unrecorded(&self, now: Instant) -> bool {
        self.has_answer() && self.busy_until.is_some_and(|until| until <= now)
    }
}

impl Calls {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(&self, intent: Intent, busy_until: Instant) {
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
    pub(super) fn call_off(&self, id: TryId<'_>) {
        let mut memory = self.memory();
        let place = (memory.calls.iter()).rposition(|call| call.intent.try_id() == id);
        if let Some(call) = place.and_then(|place| memory.calls.remove(place)) {
            memory.bytes -= call.size();
        }
    }

    pub(super) fn answer(&self, id: TryId<'_>, answer: &Outcome) {
        self.change(id, |call| call.answer = answer.clone());
    }

    pub(super) fn recorded(&self, id: TryId<'_>) {
        self.change(id, |call| call.busy_until = None);
    }

    fn change(&self, id: TryId<'_>, change: impl FnOnce(&mut Call)) {
        let mut memory = self.memory();
        let call = (memory.calls.iter_mut()).rfind(|call| call.intent.try_id() == id);
        call.map(change);
    }

    pub(super) fn busy_until(&self) -> Option<Instant> {
        self.memory()
            .calls
            .iter()
            .filter_map(|call| call.busy_until)
            .max()
    }

    /// Those that the database which started thus may lack, or lack the answer of.
    pub(super) fn unsure_under(&self, server_start: i64, now: Instant) -> Vec<Call> {
        let are_written = self.are_written_under(server_start);
        let is_unsure = |call: &&Call| !are_written || call.is_left_unrecorded(now);
        self.memory()
            .calls
            .iter()
            .filter(is_unsure)
            .cloned()
            .collect()
    }

    pub(super) fn note_written_under(&self, server_start: i64) {
        self.memory().written_under = Some(server_start);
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

/// The answers that wait to be recorded. One transaction records all that have gathered.
#[derive(Default)]
pub(super) struct Answers {
    waiting: Mutex<Vec<Arc<Answer>>>,
    /// Held while some are being recorded.
    pub(super) recording: tokio::sync::Mutex<()>,
}

pub(super) struct Answer {
    pub(super) execution: Execution,
    pub(super) outcome: Outcome,
    pub(super) is_recorded: AtomicBool,
}

impl Answers {
    fn waiting(&self) -> MutexGuard<'_, Vec<Arc<Answer>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, execution: Execution, outcome: Outcome) -> Arc<Answer> {
        let is_recorded = false.into();
        let answer = Arc::new(Answer {
            execution,
            outcome,
            is_recorded,
        });
        self.waiting().push(Arc::clone(&answer));
        answer
    }

    /// Takes all that wait, unless another task has taken `own` already.
    pub(super) fn take_with(&self, own: &Arc<Answer>) -> Vec<Arc<Answer>> {
        let mut waiting = self.waiting();
        match waiting.iter().any(|it| Arc::ptr_eq(it, own)) {
            true => std::mem::take(&mut waiting),
            false => Vec::new(),
        }
    }
}
