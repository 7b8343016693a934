//! Running the application's code for one action: its checks, and then the action if it is in the database.

use std::panic::{AssertUnwindSafe, catch_unwind};

use chrono::{DateTime, Utc};
use esp_core::__private::{Emission, Person, Sealed};
use esp_core::{Action, Draft, Error, ErrorKind, Metadata};

use super::barrier::memory::View;
use super::case::RuledProposal;
use super::denial::Denied;
use super::execution::About;
use super::savepoint::{self, Writes};
use super::state::{Executor, InDatabase};
use super::{Check, Denial, Execution, GateState, Permit, ledger};
use crate::consume::handler::{HandlerError, Next, guard};
use crate::publish::outbox::seal_all;
use crate::store::database::Database;

/// An action that the ledger's rules have let through.
pub(super) struct Admitted<'a, A: Action> {
    pub(super) ruled: &'a RuledProposal<A>,
    pub(super) about: &'a About,
    /// Its row in the ledger.
    pub(super) taken: &'a Execution,
    pub(super) over_budget: Option<Denied>,
    pub(super) view: Option<View>,
    pub(super) now: &'a (dyn Fn() -> DateTime<Utc> + Sync),
}

/// How that went. Unless it is done or is to be called, its writes were undone.
pub(super) enum Run {
    Denied(Denied),
    Rejected(HandlerError),
    /// With what it emitted.
    Done(Vec<Sealed>),
    ToBeCalled,
    /// It committed the transaction, and the connection is now in another.
    CommittedByMistake,
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Runs under the savepoint that is open, and leaves a clean one open unless it `is_last`.
    pub(super) async fn run(
        &self,
        conn: &mut Db::Connection,
        admitted: &Admitted<'_, A>,
        is_last: bool,
    ) -> Result<Run, HandlerError> {
        let (ours, mut has_used_db) = (HandlerError::ours, false);
        let run = self
            .check_and_execute(conn, admitted, &mut has_used_db)
            .await;
        let writes = match run {
            _ if !has_used_db && !is_last => return run,
            Ok(Run::Done(_) | Run::ToBeCalled) => Writes::Keep,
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
        match ledger::has_committed::<Db>(conn, admitted.taken)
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
        admitted: &Admitted<'_, A>,
        has_used_db: &mut bool,
    ) -> Result<Run, HandlerError> {
        let (ruled, ours) = (admitted.ruled, HandlerError::ours);
        if let Some(denied) = self
            .lacks_quorum(ruled)
            .or_else(|| admitted.over_budget.clone())
        {
            return Ok(Run::Denied(denied));
        }
        if let Some(keys) = &self.keys
            && keys.has_erased(ruled.action()).await?
        {
            return Ok(Run::Denied(
                Denial::Erased.because("a person whose data it holds is erased"),
            ));
        }
        if let Some(denied) = self.check(conn, ruled, has_used_db).await? {
            return Ok(Run::Denied(denied));
        }
        // The checks may have waited for locks of their own.
        let withdrawn = self.withdrawn_since(admitted.view, admitted.about).await;
        if let Some(denied) = withdrawn.map_err(ours)? {
            return Ok(Run::Denied(denied));
        }
        if ruled.has_expired((admitted.now)()) {
            return Ok(Run::Denied(
                Denial::Expired.because("it expired while the checks ran"),
            ));
        }
        let Executor::InDatabase(execute) = &self.executor else {
            return Ok(Run::ToBeCalled);
        };
        // After a check has ended the transaction, each of the action's writes would commit.
        if *has_used_db && !savepoint::is_intact::<Db>(conn).await.map_err(ours)? {
            return Err(HandlerError::aborted());
        }
        *has_used_db = true;
        self.execute(conn, execute, ruled).await
    }

    async fn execute(
        &self,
        conn: &mut Db::Connection,
        execute: &InDatabase<A, Db>,
        ruled: &RuledProposal<A>,
    ) -> Result<Run, HandlerError> {
        let (action, ruling, mut drafts) = (ruled.action(), ruled.ruling(), Vec::new());
        let emitted = AssertUnwindSafe(&mut drafts);
        let executed = guard(
            self.deadline,
            execute(Permit {
                action,
                ruling,
                emitted,
                conn,
            }),
        )
        .await;
        if let Some(why) = rejection(executed)? {
            return Ok(Run::Rejected(why));
        }
        match seal_emitted::<A>(drafts, ruling).await {
            Ok(sealed) => Ok(Run::Done(sealed)),
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(Run::Rejected(error.into())),
            Err(error) => Err(HandlerError::from(error)),
        }
    }

    fn lacks_quorum(&self, ruled: &RuledProposal<A>) -> Option<Denied> {
        self.quorums.iter().find_map(|(quorum, applies)| {
            // One that cannot tell demands it.
            catch_unwind(AssertUnwindSafe(|| applies(ruled.action())))
                .unwrap_or(true)
                .then_some(())?;
            let interested = Person::behind(ruled.proposal().metadata());
            let missing = quorum.missing(&ruled.outcome().approvals(), &interested);
            (missing > 0).then(|| {
                Denial::NoQuorum.because(format_args!("it needs {quorum}, and lacks {missing}"))
            })
        })
    }

    /// Runs the conditions' checks and the executor's own, and makes the reservation.
    async fn check(
        &self,
        conn: &mut Db::Connection,
        ruled: &RuledProposal<A>,
        has_used_db: &mut bool,
    ) -> Result<Option<Denied>, HandlerError> {
        let (action, outcome) = (ruled.action(), ruled.outcome());
        'conditions: for condition in outcome.conditions() {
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
            if outcome.approvals_in(condition).is_none() {
                let detail = format!("the gate has no check for this version of {name}");
                return Ok(Some(Denial::UnknownCondition.because(detail)));
            }
        }
        let reserve = self.reservation.as_ref().map(|it| &it.reserve);
        for check in [Some(&self.recheck), reserve].into_iter().flatten() {
            let run = check(Check {
                action,
                has_used_db,
                conn,
            });
            if let Some(why) = rejection(guard(self.deadline, run).await)? {
                return Ok(Some(Denial::StateChanged.because(why)));
            }
        }
        Ok(None)
    }
}

async fn seal_emitted<A: Action>(
    drafts: Vec<Draft>,
    ruling: &Metadata,
) -> Result<Vec<Sealed>, Error> {
    let mut emission = Emission::new(A::CONTRACT.name(), ruling.identity());
    let drafts = Vec::from_iter(
        drafts
            .into_iter()
            .map(|it| emission.identify(it.caused_by(ruling))),
    );
    seal_all(drafts).await
}

/// Separates a handler's definite no from a failure that decides nothing.
pub(super) fn rejection(
    result: Result<(), HandlerError>,
) -> Result<Option<HandlerError>, HandlerError> {
    match result {
        Ok(()) => Ok(None),
        Err(error) if error.next == Next::Reject => Ok(Some(error)),
        Err(error) => Err(error),
    }
}
