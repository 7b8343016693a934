//! The gate's step in a transaction: from cases to decisions, through the ledger.
//!
//! Its statements serve all of the cases at once. Keys are taken before the application's code
//! runs, so that code which commits by mistake commits the ledger's row with its own writes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use esp_core::{Action, Error};

use super::barrier::memory::View;
use super::budget::accounts::{self, Accounts};
use super::budget::rule::Claim;
use super::case::{Case, Matter};
use super::decision::{Decision, Decisions};
use super::denial::Denied;
use super::entry::Entry;
use super::execute::{Admitted, Run};
use super::execution::Intent;
use super::ledger::{self, Snapshot};
use super::rules::LedgerFacts;
use super::{Ending, GateState, Outcome, attempts, rules, savepoint};
use crate::consume::handler::HandlerError;
use crate::store::database::Database;

/// What an action would draw on the budgets, or why it cannot.
type Claims = Result<Vec<Claim>, Denied>;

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
        let view = self
            .barrier
            .view()
            .filter(|_| cases.iter().any(|it| it.admits()));
        ledger::lock::<A, Db>(conn, abouts.clone())
            .await
            .map_err(ours)?;
        let snapshot = ledger::read_facts::<A, Db>(conn, &abouts, !self.is_outside());
        let snapshot = snapshot.await.map_err(ours)?;
        if self
            .fence
            .is_shut(snapshot.checked_start, snapshot.server_start)
            || !self.calls.are_written_under(snapshot.server_start)
            || view.is_some_and(|view| !self.barrier.holds_under(view, snapshot.server_start))
        {
            return Ok(None);
        }
        let mut entries = self.judge(conn, cases, &snapshot).await.map_err(ours)?;
        let claims = Vec::from_iter(entries.iter().map(|it| self.claims_of(it, &snapshot)));
        let wanted = Vec::from_iter(claims.iter().flatten().flatten());
        // A settlement locks the account before the reserved rows, so a reservation must too.
        let may_lock_last = cases.len() > 1 && self.reservation.is_none();
        let mut accounts =
            (Accounts::open::<Db>(conn, &wanted, may_lock_last).await).map_err(ours)?;
        let budgets = (&mut accounts, &claims[..]);
        decisions.is_cut_short = self
            .run_admitted(conn, &mut entries, budgets, (&snapshot, view))
            .await?;
        // The wait for an account must not use up the calls' deadlines, which begin next.
        if self.is_outside() {
            accounts.write_draws::<Db>(conn).await?;
        }
        let now = || self.opener.clock.at(snapshot.now());
        let events = self.conclude(conn, entries, (view, now()), &mut decisions.made);
        let events = events.await.map_err(ours)?;
        // Late, for others wait from here on. But every transaction locks accounts before subjects.
        accounts.write_draws::<Db>(conn).await?;
        self.outbox.insert(conn, &events).await.map_err(ours)?;

        // A call is made only after the commit, which its neighbours' checks may have held up.
        let is_late =
            |it: &Decision<A>| matches!(it, Decision::Call(call) if call.ruled.has_expired(now()));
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
        if cases.iter().any(|case| case.ruled().is_some()) {
            ledger::check_key_fields::<A, Db>(conn, snapshot).await?;
        }
        if cases.iter().any(|case| case.admits()) && !self.are_budgets_checked.load(Relaxed) {
            let is_final = ledger::check_budgets::<A, Db>(conn, &self.budgets).await?;
            self.are_budgets_checked.store(is_final, Relaxed);
        }
        let time = (self.opener.clock.at(snapshot.now()), self.max_clock_skew);
        let judged = (cases.iter().zip(&snapshot.facts).zip(&snapshot.withdrawals)).map(
            |((case, facts), withdrawn)| {
                // With no `ends`, a ruling is spent at once, as in release 0.1.0.
                let is_calling = facts.is_calling && self.is_outside() && self.ends.is_some();
                Entry::judged(
                    case,
                    LedgerFacts {
                        is_calling,
                        ..*facts
                    },
                    withdrawn.as_ref(),
                    time,
                )
            },
        );
        let mut entries = Vec::from_iter(judged);
        let used = Vec::from_iter(entries.iter().flat_map(Entry::used_up).flatten());
        ledger::use_up::<A, Db>(conn, &used).await?;
        let closed_keys = Vec::from_iter(cases.iter().filter_map(|case| case.closed_key.clone()));
        ledger::withdraw::<A, Db>(conn, &closed_keys).await?;
        let kept = Vec::from_iter(snapshot.facts.iter().filter_map(|it| it.kept_for_rerun));
        accounts::release::<Db>(conn, kept.clone()).await?;
        ledger::remove::<Db>(conn, kept).await?;

        let takers = (entries.iter_mut()).filter(|it| it.denied.is_none() || it.is_rerun());
        let (intents, takers): (_, Vec<_>) = takers
            .filter_map(|it| {
                let failures_before = Some(it.facts.failures);
                Some((
                    Intent {
                        failures_before,
                        ..it.case.ruled()?.intent()
                    },
                    it,
                ))
            })
            .unzip();
        let running = Outcome::running("");
        let taken = ledger::insert::<A, Db>(conn, intents, &running, self.deadline, false).await?;
        for (entry, execution) in takers.into_iter().zip(taken) {
            entry.execution = Some(execution);
        }
        Ok(entries)
    }

    fn claims_of(&self, entry: &Entry<'_, A>, snapshot: &Snapshot) -> Claims {
        let Some(ruled) = entry.case.ruled().filter(|_| entry.denied.is_none()) else {
            return Ok(Vec::new());
        };
        let (proposal, now) = (
            ruled.proposal().metadata(),
            self.opener.clock.at(snapshot.now()),
        );
        self.budgets
            .iter()
            .map(|it| it.claim(ruled.action(), proposal, now))
            .collect()
    }

    /// Runs the application's code for each case that has passed. If that commits by mistake, this
    /// says so, and the later cases give back their keys and leave `entries`.
    async fn run_admitted<'c>(
        &self,
        conn: &mut Db::Connection,
        entries: &mut Vec<Entry<'_, A>>,
        (accounts, claims): (&mut Accounts<'c>, &'c [Claims]),
        (snapshot, view): (&Snapshot, Option<View>),
    ) -> Result<bool, HandlerError> {
        let Some(last) = entries.iter().rposition(|it| it.denied.is_none()) else {
            return Ok(false);
        };
        savepoint::begin::<Db>(conn)
            .await
            .map_err(HandlerError::ours)?;
        let now = || self.opener.clock.at(snapshot.now());
        for (place, entry) in entries.iter_mut().enumerate() {
            let (None, Some(ruled), Some(taken)) =
                (&entry.denied, entry.case.ruled(), &entry.execution)
            else {
                continue;
            };
            let (id, claims) = (taken.id, &claims[place]);
            let admitted = Admitted {
                ruled,
                about: &entry.case.about,
                taken,
                over_budget: claims
                    .as_ref()
                    .map_or_else(|denied| Some(denied.clone()), |it| accounts.check(it)),
                view,
                now: &now,
            };
            let run = self.run(conn, &admitted, place == last).await?;
            let is_cut_short = matches!(run, Run::CommittedByMistake);
            match run {
                Run::Denied(denied) => entry.deny(denied),
                Run::Rejected(why) => entry.reject(why),
                Run::Done(emitted) => {
                    (entry.outcome, entry.emitted) = (Some(Outcome::committed("")), emitted)
                }
                Run::ToBeCalled => entry.outcome = Some(Outcome::running("")),
                Run::CommittedByMistake => {
                    let (action, ruling) = (A::CONTRACT.name(), &taken.ruling);
                    tracing::error!(
                        action,
                        "the execution under {ruling} is in doubt: {COMMITTED_BY_MISTAKE}"
                    );
                    entry.outcome = Some(Outcome::in_doubt(COMMITTED_BY_MISTAKE));
                }
            }
            if let Ok(claims) = claims
                && entry
                    .outcome
                    .as_ref()
                    .is_some_and(|it| rules::holds(it.state))
            {
                accounts.draw(id, claims, now());
            }
            if is_cut_short {
                let given_back = self.give_back_after(conn, entries, place).await;
                return given_back.map(|()| true).map_err(HandlerError::ours);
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
}

pub(super) const COMMITTED_BY_MISTAKE: &str =
    "its handler or one of its checks committed the gate's transaction";
