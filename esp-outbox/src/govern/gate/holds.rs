//! Keeping an execution's draws on its budgets, and the application's reservation, in step with its state.

use std::time::Instant;

use esp_core::__private::Emission;
use esp_core::{Action, Draft, Error, ErrorKind};

use super::budget::accounts::{self, Draw};
use super::execute::rejection;
use super::input::Proposal;
use super::ledger::{self, Change};
use super::savepoint::{self, Writes};
use super::{
    Check, Denial, Execution, ExecutionState, GateState, Outcome, Settling, attempts, rules,
};
use crate::consume::handler::{HandlerError, guard};
use crate::store::database::Database;

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Follows changes that were written to the ledger. Gives the proposals' ends, and what the
    /// application emitted.
    pub(super) async fn follow(
        &self,
        conn: &mut Db::Connection,
        changes: &[&Change<'_>],
    ) -> Result<Vec<Draft>, Error> {
        let released = changes.iter().filter(|it| !rules::holds(it.outcome.state));
        let released = Vec::from_iter(released.map(|it| it.execution.id));
        accounts::release::<Db>(conn, released).await?;
        let mut drafts = Vec::new();
        for Change {
            execution, outcome, ..
        } in changes
        {
            // A reservation that could not be made again is owed all the more once the money is gone.
            let is_owed =
                outcome.state.had_effect() && !execution.is_reserved && self.reservation.is_some();
            let mut is_reserved = execution.is_reserved;
            if rules::holds(outcome.state) && (is_owed || !rules::holds(execution.state)) {
                is_reserved = self.hold_again(conn, execution).await?;
            }
            drafts.extend(
                self.settle_holds(conn, (execution, is_reserved), outcome)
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
        let refused = rejection(reserved).map_err(HandlerError::into_error)?;
        end_hook::<Db>(
            conn,
            if refused.is_some() {
                Writes::Undo
            } else {
                Writes::Keep
            },
        )
        .await?;
        match &refused {
            Some(why) => {
                let denied = Denial::Conflict.because(format_args!(
                    "it may have taken effect, and cannot be reserved: {why}"
                ));
                attempts::log::<A, Db>(conn, &execution.about(), &denied).await?;
            }
            None => ledger::note_reserved::<Db>(conn, vec![execution.id], true).await?,
        }
        Ok(refused.is_none())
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

    /// If `outcome` ends the execution, settles its reservation and drafts its proposal's end.
    pub(super) async fn settle_holds(
        &self,
        conn: &mut Db::Connection,
        (execution, is_reserved): (&Execution, bool),
        outcome: &Outcome,
    ) -> Result<Vec<Draft>, Error> {
        let (state, reservation) = (
            outcome.state,
            self.reservation.as_ref().filter(|_| is_reserved),
        );
        if state.is_unsettled() || (reservation.is_none() && self.ends.is_none()) {
            return Ok(Vec::new());
        }
        let proposal = self.stored_proposal(&execution.ruling_record).await?;
        let action = proposal.as_ref().map(|it| it.content().action());
        let mut emitted = Vec::new();
        if let Some(reservation) = reservation {
            let unreadable = || {
                Error::new(
                    ErrorKind::Invalid,
                    "its reservation cannot be settled, for its action cannot be read",
                )
            };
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
            let settled = guard(
                self.deadline,
                (reservation.settle)(action.ok_or_else(unreadable)?, cx),
            )
            .await;
            settled.map_err(HandlerError::into_error)?;
            end_hook::<Db>(conn, Writes::Keep).await?;
            if !rules::holds(state) {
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

async fn end_hook<Db: Database>(conn: &mut Db::Connection, writes: Writes) -> Result<(), Error> {
    match savepoint::end::<Db>(conn, writes, true).await? {
        true => Ok(()),
        false => Err(HandlerError::aborted().into_error()),
    }
}
