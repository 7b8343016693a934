//! What the gate has decided, before and after its transaction commits.

use std::sync::Arc;

use esp_core::Action;
use metrics::counter;
use tokio::time::Instant;

use super::barrier::memory::View;
use super::case::RuledProposal;
use super::{Attempt, Execution, GateState};
use crate::store::database::Database;
use crate::telemetry::names;

/// How the gate answered.
#[derive(Debug, Clone)]
#[must_use = "the gate may have denied it"]
pub enum Ending {
    /// It lent a permit. The execution's state says what came of that, which may be a failure.
    Executed(Box<Execution>),
    /// It lent none, and logged this attempt.
    Denied(Box<Attempt>),
}

pub(super) enum Decision<A: Action> {
    Ended(Ending),
    Call(Box<DueCall<A>>),
}

/// An outside call whose intent is in the ledger.
pub(super) struct DueCall<A: Action> {
    pub(super) ruled: RuledProposal<A>,
    pub(super) execution: Execution,
    pub(super) view: Option<View>,
    /// A little before the ledger's, so that we stop waiting before anyone may settle.
    pub(super) deadline: Instant,
}

/// The decisions of one transaction, in the order of its cases. Dropping them says that it failed.
pub(super) struct Decisions<A: Action, Db: Database> {
    pub(super) gate: Arc<GateState<A, Db>>,
    pub(super) made: Vec<Decision<A>>,
    /// The application's code committed by mistake, so the cases after that one were not run.
    pub(super) is_cut_short: bool,
}

impl<A: Action, Db: Database> Decisions<A, Db> {
    /// Follows the commit.
    pub(super) fn confirm(mut self) -> Vec<Decision<A>> {
        for decision in &self.made {
            if let Decision::Ended(Ending::Executed(execution)) = decision {
                count_execution::<A>(execution);
            }
        }
        self.gate.outbox.wake().notify_one();
        std::mem::take(&mut self.made)
    }
}

impl<A: Action, Db: Database> Drop for Decisions<A, Db> {
    fn drop(&mut self) {
        for decision in &self.made {
            if let Decision::Call(call) = decision {
                self.gate.calls.call_off(call.execution.try_id());
            }
        }
    }
}

pub(super) fn count_execution<A: Action>(execution: &Execution) {
    let (action, state) = (A::CONTRACT.name(), execution.state.as_str());
    counter!(names::EXECUTIONS, "action" => action, "state" => state).increment(1);
}
