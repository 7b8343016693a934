//! The gate's step in a transaction: from cases to decisions, through the ledger.
//!
//! Its statements serve all of the cases at once. Keys are taken before the application's code
//! runs, so that code which commits by mistake commits the ledger's row with its own writes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::{Action, Error};
use tokio::time::Instant;

use super::calls::TIME_TO_RECORD;
use super::case::{Case, Matter, RuledProposal};
use super::decision::{Decision, Decisions, DueCall};
use super::denial::Denied;
use super::execute::Run;
use super::ledger::{self, Change, Snapshot};
use super::rules::{self, LedgerFacts, Uses};
use super::{Ending, Execution, ExecutionState, GateState, Outcome, attempts, savepoint};
use crate::consume::handler::HandlerError;
use crate::store::database::Database;

/// One case on its way through the ledger.
struct Entry<'a, A: Action> {
    case: &'a Case<A>,
    /// It was executed in a time that the database forgot, and its effect was forgotten with it.
    is_rerun: bool,
    /// Its row, from when its key is taken.
    execution: Option<Execution>,
    denied: Option<Denied>,
    /// What its row is to say in the end. With none, the row is removed.
    outcome: Option<Outcome>,
}

impl<'a, A: Action> Entry<'a, A> {
    fn ruled(&self) -> Option<&'a RuledProposal<A>> {
        match &self.case.matter {
            Matter::Ruled(ruled) => Some(ruled),
            Matter::Denied(_) | Matter::Closes(_) => None,
        }
    }

    fn deny(&mut self, denied: Denied) {
        let why = format_args!("{}: {}", denied.denial, denied.detail);
        self.outcome = self.is_rerun.then(|| cannot_rerun(why));
        self.denied = Some(denied);
    }

    fn is_call(&self) -> bool {
        (self.outcome.as_ref()).is_some_and(|it| it.state == ExecutionState::Running)
    }
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// No two cases may share a proposal, a ruling or a business key. Gives `None` if the ledger may
    /// have forgotten executions, and has yet to be recovered.
    pub(super) async fn decide_cases(
        self: &Arc<Self>,
        conn: &mut Db::Connection,
        cases: &[&Case<A>],
    ) -> Result<Option<Decisions<A, Db>>, HandlerError> {
        let mut decisions = Decisions {
            gate: Arc::clone(self),
            made: Vec::with_capacity(cases.len()),
            is_cut_short: false,
        };
        if cases
            .iter()
            .all(|case| matches!(case.matter, Matter::Denied(_)))
        {
            for case in cases {
                let ending = self
                    .log_case(conn, case)
                    .await
                    .map_err(HandlerError::ours)?;
                decisions.made.extend(ending.map(Decision::Ended));
            }
            return Ok(Some(decisions));
        }

        let (ours, abouts) = (
            HandlerError::ours,
            Vec::from_iter(cases.iter().map(|it| &it.about)),
        );
        ledger::lock::<A, Db>(conn, abouts.clone())
            .await
            .map_err(ours)?;
        let snapshot = ledger::read_facts::<A, Db>(conn, &abouts, !self.is_outside());
        let snapshot = snapshot.await.map_err(ours)?;
        if self
            .fence
            .is_shut(snapshot.checked_start, snapshot.server_start)
            || !self.calls.are_written_under(snapshot.server_start)
        {
            return Ok(None);
        }
        let mut entries = self.judge(conn, cases, &snapshot).await.map_err(ours)?;
        decisions.is_cut_short = self.run_admitted(conn, &mut entries, &snapshot).await?;
        self.conclude(conn, entries, &mut decisions.made)
            .await
            .map_err(ours)?;

        // A call is made only after the commit, which its neighbours' checks may have held up.
        let now = self.opener.clock.at(snapshot.now());
        let is_late =
            |it: &Decision<A>| matches!(it, Decision::Call(call) if call.ruled.has_expired(now));
        if cases.len() > 1 && !decisions.is_cut_short && decisions.made.iter().any(is_late) {
            return Err(HandlerError::retry(
                "a ruling expired while others were checked",
            ));
        }
        Ok(Some(decisions))
    }

    /// Logs a case that is denied whatever the ledger says.
    pub(super) async fn log_case(
        &self,
        conn: &mut Db::Connection,
        case: &Case<A>,
    ) -> Result<Option<Ending>, Error> {
        let Matter::Denied(denied) = &case.matter else {
            return Ok(None);
        };
        let attempt = attempts::log::<A, Db>(conn, &case.about, denied).await?;
        Ok(Some(Ending::Denied(attempt.into())))
    }

    /// Applies the ledger's rules, uses up what they say, and takes the keys of the cases that pass.
    async fn judge<'a>(
        &self,
        conn: &mut Db::Connection,
        cases: &[&'a Case<A>],
        snapshot: &Snapshot,
    ) -> Result<Vec<Entry<'a, A>>, Error> {
        if cases
            .iter()
            .any(|case| matches!(case.matter, Matter::Ruled(_)))
        {
            ledger::check_key_fields::<A, Db>(conn, snapshot).await?;
        }
        let now = self.opener.clock.at(snapshot.now());
        let (mut entries, mut used) = (Vec::with_capacity(cases.len()), Vec::new());
        for (&case, &facts) in cases.iter().zip(&snapshot.facts) {
            let (denied, uses) = apply_rules(&case.matter, facts, now);
            used.extend(match uses {
                Uses::Nothing => None,
                Uses::Ruling => case.about.ruling.as_ref(),
                Uses::Proposal => case.about.proposal.as_ref(),
            });
            let mut entry = Entry {
                case,
                is_rerun: facts.kept_for_rerun.is_some(),
                execution: None,
                denied: None,
                outcome: None,
            };
            denied.into_iter().for_each(|denied| entry.deny(denied));
            entries.push(entry);
        }
        ledger::use_up::<A, Db>(conn, &used).await?;
        let kept = snapshot.facts.iter().filter_map(|it| it.kept_for_rerun);
        ledger::remove::<Db>(conn, kept.collect()).await?;

        let takers = (entries.iter_mut()).filter(|it| it.denied.is_none() || it.is_rerun);
        let (intents, takers): (_, Vec<_>) = takers
            .filter_map(|it| Some((it.ruled()?.intent(), it)))
            .unzip();
        let running = Outcome::running("");
        let taken = ledger::insert::<A, Db>(conn, intents, &running, self.deadline, false).await?;
        for (entry, execution) in takers.into_iter().zip(taken) {
            entry.execution = Some(execution);
        }
        Ok(entries)
    }

    /// Runs the application's code for each case that has passed. If that commits by mistake, this
    /// says so, and the later cases give back their keys and leave `entries`.
    async fn run_admitted(
        &self,
        conn: &mut Db::Connection,
        entries: &mut Vec<Entry<'_, A>>,
        snapshot: &Snapshot,
    ) -> Result<bool, HandlerError> {
        let Some(last) = entries.iter().rposition(|it| it.denied.is_none()) else {
            return Ok(false);
        };
        savepoint::begin::<Db>(conn)
            .await
            .map_err(HandlerError::ours)?;
        let now = || self.opener.clock.at(snapshot.now());
        for (place, entry) in entries.iter_mut().enumerate() {
            let (None, Some(ruled), Some(taken)) = (&entry.denied, entry.ruled(), &entry.execution)
            else {
                continue;
            };
            match self.run(conn, (ruled, taken), &now, place == last).await? {
                Run::Denied(denied) => entry.deny(denied),
                Run::Rejected(why) if entry.is_rerun => entry.outcome = Some(cannot_rerun(why)),
                Run::Rejected(why) => entry.outcome = Some(Outcome::failed(why)),
                Run::Done => entry.outcome = Some(Outcome::committed("")),
                Run::ToBeCalled => entry.outcome = Some(Outcome::running("")),
                Run::CommittedByMistake => {
                    let (action, ruling) = (A::CONTRACT.name(), &taken.ruling);
                    tracing::error!(
                        action,
                        "the execution under {ruling} is in doubt: {COMMITTED_BY_MISTAKE}"
                    );
                    entry.outcome = Some(Outcome::in_doubt(COMMITTED_BY_MISTAKE));
                    return self
                        .give_back_after(conn, entries, place)
                        .await
                        .map(|()| true)
                        .map_err(HandlerError::ours);
                }
            }
        }
        Ok(false)
    }

    async fn give_back_after(
        &self,
        conn: &mut Db::Connection,
        entries: &mut Vec<Entry<'_, A>>,
        place: usize,
    ) -> Result<(), Error> {
        // The commit released the locks.
        ledger::lock::<A, Db>(
            conn,
            Vec::from_iter(entries.iter().map(|it| &it.case.about)),
        )
        .await?;
        for entry in entries.split_off(place + 1) {
            if let (None, Some(execution)) = (&entry.denied, &entry.execution) {
                ledger::give_back::<A, Db>(conn, execution).await?;
            }
        }
        Ok(())
    }

    /// Writes how each case ended: its row, its outcome's event or its attempt.
    async fn conclude(
        &self,
        conn: &mut Db::Connection,
        entries: Vec<Entry<'_, A>>,
        decisions: &mut Vec<Decision<A>>,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + self.deadline;
        let (mut changes, mut unused) = (Vec::new(), Vec::new());
        for entry in &entries {
            match (&entry.execution, &entry.outcome) {
                (Some(execution), Some(outcome)) => changes.push(Change {
                    time_allowed: match outcome.state {
                        // The checks' time is not the call's.
                        ExecutionState::Running => Some(self.deadline),
                        ExecutionState::InDoubt if entry.is_rerun => Some(Duration::ZERO),
                        _ => None,
                    },
                    ..Change::new(execution, outcome)
                }),
                (execution, _) => unused.extend(execution.as_ref().map(|it| it.id)),
            }
        }
        ledger::remove::<Db>(conn, unused).await?;
        let deadlines = self.record_all(conn, &changes, None).await?;

        for entry in entries {
            let call = entry.ruled().filter(|_| entry.is_call());
            if let Some(denied) = &entry.denied {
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
                            deadline,
                        }))
                    }
                    None => Decision::Ended(Ending::Executed(execution.into())),
                });
            }
        }
        Ok(())
    }
}

pub(super) const COMMITTED_BY_MISTAKE: &str =
    "its handler or one of its checks committed the gate's transaction";

/// Gives the denial, unless the application's code is to run, and what is used up either way.
fn apply_rules<A: Action>(
    matter: &Matter<A>,
    facts: LedgerFacts,
    now: DateTime<Utc>,
) -> (Option<Denied>, Uses) {
    match matter {
        Matter::Denied(denied) => (Some(denied.clone()), Uses::Nothing),
        Matter::Closes(denied) => {
            let (denial, uses) = rules::close(denied.denial, facts);
            (Some(denial.because(&denied.detail)), uses)
        }
        Matter::Ruled(ruled) => {
            match rules::judge(ruled.outcome().verdict(), facts, ruled.has_expired(now)) {
                Some((denial, uses)) => (Some(ruled.because_of_verdict(denial)), uses),
                None => (None, Uses::Ruling),
            }
        }
    }
}

fn cannot_rerun(why: impl fmt::Display) -> Outcome {
    Outcome::in_doubt(format_args!(
        "the database may have forgotten it and its effect, and it cannot run again: {why}"
    ))
}
