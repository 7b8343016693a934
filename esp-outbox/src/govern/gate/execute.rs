//! Running the application's code for one action: its checks, and then the action if it is in the database.

use chrono::{DateTime, Utc};
use esp_core::Action;

use super::case::RuledProposal;
use super::denial::Denied;
use super::savepoint::{self, Writes};
use super::state::Executor;
use super::{Check, Denial, Execution, GateState, Permit, ledger};
use crate::consume::handler::{HandlerError, Next, guard};
use crate::store::database::Database;

/// How that went. Unless it is done or is to be called, its writes were undone.
pub(super) enum Run {
    Denied(Denied),
    Rejected(HandlerError),
    Done,
    ToBeCalled,
    /// It committed the transaction, and the connection is now in another.
    CommittedByMistake,
}

type Clock<'a> = &'a (dyn Fn() -> DateTime<Utc> + Sync);

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Runs under the savepoint that is open, and leaves a clean one open unless it `is_last`.
    /// `taken` is the action's row in the ledger.
    pub(super) async fn run(
        &self,
        conn: &mut Db::Connection,
        (ruled, taken): (&RuledProposal<A>, &Execution),
        now: Clock<'_>,
        is_last: bool,
    ) -> Result<Run, HandlerError> {
        let (ours, mut has_used_db) = (HandlerError::ours, false);
        let run = self
            .check_and_execute(conn, ruled, now, &mut has_used_db)
            .await;
        let writes = match run {
            _ if !has_used_db && !is_last => return run,
            Ok(Run::Done | Run::ToBeCalled) => Writes::Keep,
            _ => Writes::Undo,
        };
        match savepoint::end::<Db>(conn, writes, is_last).await {
            Ok(true) => return run,
            Ok(false) => {}
            // A statement that outlasted its deadline may still be running, and is then the cause.
            Err(error) => return run.and(Err(ours(error))),
        }
        savepoint::restart_transaction::<Db>(conn)
            .await
            .map_err(ours)?;
        match ledger::has_committed::<Db>(conn, taken)
            .await
            .map_err(ours)?
        {
            true => Ok(Run::CommittedByMistake),
            false => run.and(Err(HandlerError::aborted())),
        }
    }

    async fn check_and_execute(
        &self,
        conn: &mut Db::Connection,
        ruled: &RuledProposal<A>,
        now: Clock<'_>,
        has_used_db: &mut bool,
    ) -> Result<Run, HandlerError> {
        if let Some(denied) = self.check(conn, ruled, has_used_db).await? {
            return Ok(Run::Denied(denied));
        }
        // The checks may have waited for locks of their own.
        if ruled.has_expired(now()) {
            return Ok(Run::Denied(
                Denial::Expired.because("it expired while the checks ran"),
            ));
        }
        let Executor::InDatabase(execute) = &self.executor else {
            return Ok(Run::ToBeCalled);
        };
        // After a check has ended the transaction, each of the action's writes would commit.
        if *has_used_db
            && !savepoint::is_intact::<Db>(conn)
                .await
                .map_err(HandlerError::ours)?
        {
            return Err(HandlerError::aborted());
        }
        *has_used_db = true;
        let (action, ruling) = (ruled.action(), ruled.ruling());
        let executed = guard(
            self.deadline,
            execute(Permit {
                action,
                ruling,
                conn,
            }),
        )
        .await;
        Ok(rejection(executed)?.map_or(Run::Done, Run::Rejected))
    }

    /// Runs the conditions' checks and the executor's own.
    async fn check(
        &self,
        conn: &mut Db::Connection,
        ruled: &RuledProposal<A>,
        has_used_db: &mut bool,
    ) -> Result<Option<Denied>, HandlerError> {
        let action = ruled.action();
        'conditions: for condition in ruled.outcome().conditions() {
            let name = condition.name();
            for check in &self.conditions {
                if let Some(run) = check(
                    condition,
                    Check {
                        action,
                        has_used_db,
                        conn,
                    },
                ) {
                    match rejection(guard(self.deadline, run).await)? {
                        Some(why) => {
                            return Ok(Some(
                                Denial::UnmetCondition.because(format!("{name}: {why}")),
                            ));
                        }
                        None => continue 'conditions,
                    }
                }
            }
            let detail = format!("the gate has no check for this version of {name}");
            return Ok(Some(Denial::UnknownCondition.because(detail)));
        }
        let recheck = (self.recheck)(Check {
            action,
            has_used_db,
            conn,
        });
        let rejected = rejection(guard(self.deadline, recheck).await)?;
        Ok(rejected.map(|why| Denial::StateChanged.because(why)))
    }
}

/// Separates a handler's definite no from a failure that decides nothing.
fn rejection(result: Result<(), HandlerError>) -> Result<Option<HandlerError>, HandlerError> {
    match result {
        Ok(()) => Ok(None),
        Err(error) if error.next == Next::Reject => Ok(Some(error)),
        Err(error) => Err(error),
    }
}
