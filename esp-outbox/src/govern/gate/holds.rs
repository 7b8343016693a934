//! Keeping an execution's draws on its budgets, and the application's reservation, in step with its state.

use std::time::Instant;

use esp_core::__private::Emission;
use esp_core::{Action, Draft, Error, ErrorKind};

use super::budget::accounts::{self, Draw};
use super::input::Proposal;
use super::ledger::{self, Change};
use super::savepoint::{self, Writes};
use super::{Check, Denial, Execution, ExecutionState, GateState, Settling, attempts, rules};
use crate::consume::handler::{HandlerError, Next, guard};
use crate::store::database::Database;

/// What follows when the application's hook fails, other than by an outage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfHookFails {
    Stop,
    /// For a recovery, which keeps the gate shut until it ends.
    LogConflict,
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Follows changes that were written to the ledger. Gives the proposals' ends, and what the
    /// application emitted.
    pub(super) async fn follow(
        &self,
        conn: &mut Db::Connection,
        changes: &[&Change<'_, A>],
        if_hook_fails: IfHookFails,
    ) -> Result<Vec<Draft>, Error> {
        let released = changes.iter().filter(|it| !rules::holds(it.outcome.state));
        let released = Vec::from_iter(released.map(|it| it.execution.id));
        accounts::release::<Db>(conn, released).await?;
        let mut drafts = Vec::new();
        for change in changes {
            let (execution, outcome) = (change.execution, change.outcome);
            // A reservation that could not be made again is owed all the more once the money is gone.
            let is_owed =
                outcome.state.had_effect() && !execution.is_reserved && self.reservation.is_some();
            let mut is_reserved = execution.is_reserved;
            if rules::holds(outcome.state) && (is_owed || !rules::holds(execution.state)) {
                is_reserved = self.hold_again(conn, execution).await?;
            }
            drafts.extend(
                self.settle_holds(conn, change, is_reserved, if_hook_fails)
                    .await?,
            );
        }
        Ok(drafts)
    }

    /// Draws and reserves, whatever the limits, for an execution that may have had its effect already.
    /// Says whether it has a reservation now.
    pub(super) async fn hold_again(
        &self,
        conn: &mut Db::Connection,
        execution: &Execution,
    ) -> Result<bool, Error> {
        let Some(proposal) = self.proposal_to_hold(execution).await? else {
            return Ok(execution.is_reserved);
        };
        let (action, at) = (
            proposal.content().action(),
            self.opener.clock.at(execution.started_at),
        );
        let claims = Vec::from_iter(
            self.budgets
                .iter()
                .flat_map(|it| it.claim(action, proposal.metadata(), at)),
        );
        let draws = Vec::from_iter(claims.iter().map(|claim| Draw {
            execution: execution.id,
            claim,
            at,
        }));
        accounts::write::<Db>(conn, &draws).await?;

        let Some(reservation) = self.reservation.as_ref().filter(|_| !execution.is_reserved) else {
            return Ok(execution.is_reserved);
        };
        savepoint::begin::<Db>(conn).await?;
        let has_used_db = &mut false;
        let reserved = guard(
            self.deadline,
            (reservation.reserve)(Check {
                action,
                has_used_db,
                conn,
            }),
        )
        .await;
        let is_reserved = end_or_log::<A, Db>(
            conn,
            execution,
            reserved,
            "it may have taken effect, and cannot be reserved",
        )
        .await?;
        if is_reserved {
            ledger::note_reserved::<Db>(conn, vec![execution.id], true).await?;
        }
        Ok(is_reserved)
    }

    /// A budget may go by the signer, which only verifying tells.
    async fn proposal_to_hold(&self, execution: &Execution) -> Result<Option<Proposal<A>>, Error> {
        let record = &execution.ruling_record;
        if !self.has_holds() || record.value().is_none() {
            return Ok(None);
        }
        match self
            .prepare_case(record, None, Instant::now())
            .await?
            .ruled()
        {
            Some(ruled) => Ok(Some(ruled.proposal().clone())),
            None => self.stored_proposal(record).await,
        }
    }

    /// If `change` ends its execution, settles its reservation and drafts its proposal's end.
    pub(super) async fn settle_holds(
        &self,
        conn: &mut Db::Connection,
        change: &Change<'_, A>,
        is_reserved: bool,
        if_hook_fails: IfHookFails,
    ) -> Result<Vec<Draft>, Error> {
        let (execution, outcome) = (change.execution, change.outcome);
        let (state, reservation) = (
            outcome.state,
            self.reservation.as_ref().filter(|_| is_reserved),
        );
        if state.is_unsettled() || (reservation.is_none() && self.ends.is_none()) {
            return Ok(Vec::new());
        }
        let stored = match change.action {
            Some(_) => None,
            None => self.stored_proposal(&execution.ruling_record).await?,
        };
        let action = change
            .action
            .or(stored.as_ref().map(|it| it.content().action()));
        let mut emitted = Vec::new();
        if let Some(reservation) = reservation {
            let previous = Some(execution.state)
                .filter(|it| *it != state)
                .unwrap_or(ExecutionState::InDoubt);
            savepoint::begin::<Db>(conn).await?;
            let cx = Settling {
                state,
                previous,
                emitted: &mut emitted,
                conn,
            };
            let settled = match action {
                Some(action) => guard(self.deadline, (reservation.settle)(action, cx)).await,
                None => Err(HandlerError::reject(Error::new(
                    ErrorKind::Invalid,
                    "the action that the ledger holds for it cannot be read",
                ))),
            };
            let settled = match settled {
                Err(error) if if_hook_fails == IfHookFails::Stop => return Err(error.into_error()),
                settled => settled,
            };
            if !end_or_log::<A, Db>(
                conn,
                execution,
                settled,
                "its reservation cannot be settled",
            )
            .await?
            {
                emitted.clear();
            } else if !rules::holds(state) {
                ledger::note_reserved::<Db>(conn, vec![execution.id], false).await?;
            }
        }
        let mut emission = Emission::new(A::CONTRACT.name(), &execution.ruling);
        let emitted = emitted
            .into_iter()
            .map(|it| emission.identify(execution.as_cause_of(it).deciding(state.to_string())));
        Ok(emitted
            .chain(self.end_by_outcome(execution, outcome, action))
            .collect())
    }
}

/// Ends a hook's savepoint, and says whether it succeeded. If it did not, and waiting would not help,
/// its writes are undone and that is logged as a conflict.
async fn end_or_log<A: Action, Db: Database>(
    conn: &mut Db::Connection,
    execution: &Execution,
    result: Result<(), HandlerError>,
    consequence: &str,
) -> Result<bool, Error> {
    let (writes, failure) = match result {
        Ok(()) => (Writes::Keep, None),
        Err(error) if matches!(error.next, Next::Reject | Next::Retry) => {
            (Writes::Undo, Some(error))
        }
        Err(error) => return Err(error.into_error()),
    };
    if !savepoint::end::<Db>(conn, writes, true).await? {
        return Err(HandlerError::aborted().into_error());
    }
    if let Some(why) = &failure {
        let denied = Denial::Conflict.because(format_args!("{consequence}: {why}"));
        attempts::log::<A, Db>(conn, &execution.about(), &denied).await?;
    }
    Ok(failure.is_none())
}
