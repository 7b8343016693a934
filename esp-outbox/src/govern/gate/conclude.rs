//! Writing how each case ended: its row and its sealed events, or its attempt.

use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::__private::Sealed;
use esp_core::{Action, Error};
use tokio::time::Instant;

use super::barrier::memory::View;
use super::calls::TIME_TO_RECORD;
use super::case::RuledProposal;
use super::decision::{Decision, DueCall};
use super::entry::Entry;
use super::ledger::{self, Change};
use super::unsent::call_later;
use super::{Denial, Ending, ExecutionState, GateState, attempts};
use crate::store::database::Database;

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Gives the events that are to be enqueued with this.
    pub(super) async fn conclude(
        &self,
        conn: &mut Db::Connection,
        mut entries: Vec<Entry<'_, A>>,
        (view, now): (Option<View>, DateTime<Utc>),
        decisions: &mut Vec<Decision<A>>,
    ) -> Result<Vec<Sealed>, Error> {
        let deadline = Instant::now() + self.deadline;
        let (mut events, mut reserved) = (Vec::new(), Vec::new());
        for entry in &mut entries {
            events.append(&mut entry.emitted);
            if let Some(draft) = entry
                .final_denial()
                .and_then(|denied| self.end_by_denial(entry.case, denied))
            {
                events.push(draft.seal().await?);
            }
            let has_reserved = self.reservation.is_some() && entry.is_call();
            if let Some(execution) = entry.execution.as_mut().filter(|_| has_reserved) {
                execution.is_reserved = true;
                reserved.push(execution.id);
            }
        }
        ledger::note_reserved::<Db>(conn, reserved, true).await?;

        let (mut changes, mut unused) = (Vec::new(), Vec::new());
        for entry in &entries {
            match (&entry.execution, &entry.outcome) {
                (Some(execution), Some(outcome)) => changes.push(Change {
                    time_allowed: match outcome.state {
                        // The checks' time is not the call's.
                        ExecutionState::Running => Some(self.deadline),
                        ExecutionState::InDoubt if entry.is_rerun() => Some(Duration::ZERO),
                        _ => None,
                    },
                    action: entry.case.ruled().map(RuledProposal::action),
                    ..Change::new(execution, outcome)
                }),
                (execution, _) => unused.extend(execution.as_ref().map(|it| it.id)),
            }
        }
        ledger::remove::<Db>(conn, unused).await?;
        let deadlines = self.record_all(conn, &changes, None, &mut events).await?;

        for entry in entries {
            let call = entry.case.ruled().filter(|_| entry.is_call());
            if let Some(denied) = &entry.denied {
                if let Some(ruled) = entry
                    .case
                    .ruled()
                    .filter(|_| denied.denial == Denial::NotSent)
                {
                    call_later::<A, Db>(conn, ruled, now).await?;
                }
                if entry.closes_a_taken_key() {
                    let late = Denial::Conflict.because("a refusal has closed its business key, which another proposal's execution has");
                    attempts::log::<A, Db>(conn, &entry.case.about, &late).await?;
                }
                let attempt = attempts::log::<A, Db>(conn, &entry.case.about, denied).await?;
                decisions.push(Decision::Ended(Ending::Denied(attempt.into())));
            } else if let Some((mut execution, outcome)) = entry.execution.zip(entry.outcome) {
                execution.deadline = *deadlines.get(&execution.id).unwrap_or(&execution.deadline);
                execution.set(outcome, None);
                decisions.push(match call.cloned() {
                    Some(ruled) => {
                        // Before the commit, so that a recovery which begins just after it finds the call.
                        (self.calls)
                            .begin(execution.intent(), (deadline + TIME_TO_RECORD).into_std());
                        Decision::Call(Box::new(DueCall {
                            ruled,
                            execution,
                            view,
                            deadline,
                        }))
                    }
                    None => Decision::Ended(Ending::Executed(execution.into())),
                });
            }
        }
        Ok(events)
    }
}
