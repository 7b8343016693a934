//! Settling executions: writing an outcome to the ledger, and publishing it with that write.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use esp_core::__private::{Emission, Sealed, Settlement, refuse_in_replay};
use esp_core::{Action, Actor, Draft, Error, ErrorKind};

use super::holds::IfHookFails;
use super::ledger::{Change, OfKey};
use super::rules::may_settle;
use super::{Denial, Execution, ExecutionState, Gate, GateState, Outcome, attempts, ledger};
use crate::consume::handler::{HandlerError, guard};
use crate::publish::outbox::seal_all;
use crate::store::database::{Database, Session};
use crate::store::intervention::Authorisation;
use crate::store::page::Page;

/// Finds out how an execution ended, by asking the other system. It never repeats the call.
pub trait Resolver: Send + Sync {
    /// Looks the execution up, usually by its idempotency key. `None` means that it is not known yet.
    ///
    /// Say [failed](Outcome::failed) only if the call had no effect and can no longer have one.
    fn resolve(
        &self,
        execution: &Execution,
    ) -> impl Future<Output = Result<Option<Outcome>, HandlerError>> + Send;
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Writes `outcome`, and enqueues its event if it is an ending.
    pub(super) async fn record(
        &self,
        conn: &mut Db::Connection,
        mut execution: Execution,
        outcome: Outcome,
        settled_by: Option<&Actor>,
    ) -> Result<Execution, Error> {
        let name = settled_by.map(Actor::to_string);
        let change = Change {
            settled_by: name.as_deref(),
            ..Change::new(&execution, &outcome)
        };
        let mut events = Vec::new();
        self.record_all(conn, &[change], settled_by, &mut events)
            .await?;
        self.outbox.insert(conn, &events).await?;
        execution.set(outcome, name);
        Ok(execution)
    }

    /// Writes many, adds to `events` those that are to be enqueued with them, and gives what
    /// [`ledger::update`] does.
    pub(super) async fn record_all(
        &self,
        conn: &mut Db::Connection,
        changes: &[Change<'_, A>],
        settled_by: Option<&Actor>,
        events: &mut Vec<Sealed>,
    ) -> Result<HashMap<i64, DateTime<Utc>>, Error> {
        let changed = ledger::update::<A, Db>(conn, changes).await?;
        let made = Vec::from_iter(
            changes
                .iter()
                .filter(|it| changed.contains_key(&it.execution.id)),
        );
        let outcomes = made
            .iter()
            .filter_map(|it| self.draft_outcome(it.execution, it.outcome));
        let mut drafts = Vec::from_iter(
            outcomes.map(|draft| settled_by.cloned().into_iter().fold(draft, Draft::actor)),
        );
        drafts.extend(self.follow(conn, &made, IfHookFails::Stop).await?);
        for draft in drafts {
            events.push(draft.seal().await?);
        }
        Ok(changed)
    }

    /// Changes an execution in a recovery, which publishes no outcome.
    pub(super) async fn correct(
        &self,
        conn: &mut Db::Connection,
        execution: &Execution,
        outcome: &Outcome,
    ) -> Result<(), Error> {
        let change = Change::new(execution, outcome);
        ledger::update::<A, Db>(conn, std::slice::from_ref(&change)).await?;
        let drafts = self
            .follow(conn, &[&change], IfHookFails::LogConflict)
            .await?;
        self.outbox.insert(conn, &seal_all(drafts).await?).await
    }

    fn draft_outcome(&self, execution: &Execution, outcome: &Outcome) -> Option<Draft> {
        let draft = (self.announce)(Settlement {
            status: outcome.state.status()?,
            subject: execution.subject.clone(),
            business_key: execution.business_key.clone(),
            proposal: execution.proposal.clone(),
            ruling: execution.ruling.clone(),
            detail: outcome.detail.clone(),
        });
        let draft = execution
            .as_cause_of(draft)
            .deciding(outcome.state.as_str().into());
        Some(Emission::new(A::CONTRACT.name(), &execution.ruling).identify(draft))
    }
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Lists the executions that are pending or in doubt.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn unsettled(&self, page: Page) -> Result<Vec<Execution>, Error> {
        ledger::unsettled::<A, Db>(self.shared.outbox.pool(), page).await
    }

    /// Lists the executions under a business key, oldest first. At most one has not failed.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn executions(&self, business_key: &str) -> Result<Vec<Execution>, Error> {
        ledger::of_key::<A, Db>(self.shared.outbox.pool(), business_key).await
    }

    /// Settles an execution that is pending or in doubt, or records that one which had an effect
    /// was completed, compensated or reversed. The outcome's event is published as `by`'s.
    ///
    /// # Errors
    ///
    /// [`Conflict`](ErrorKind::Conflict) if its state has changed since `seen` was read, which is
    /// also logged. [`Invalid`](ErrorKind::Invalid) if it cannot go from that state to this
    /// outcome, or is in doubt and its deadline has not passed. [`NotFound`](ErrorKind::NotFound)
    /// if the ledger does not have it.
    pub async fn settle(
        &self,
        seen: &Execution,
        outcome: Outcome,
        by: &Authorisation,
    ) -> Result<Execution, Error> {
        refuse_in_replay()?;
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        let of_key = OfKey::lock::<A, Db>(&mut tx, &seen.business_key).await?;
        let absent = || {
            let message = format!(
                "this gate has no execution under the ruling {}",
                seen.ruling
            );
            Error::new(ErrorKind::NotFound, message)
        };
        let current = of_key.under(&seen.ruling).ok_or_else(absent)?.clone();
        let (id, from, to) = (current.id, current.state, outcome.state);
        if from != seen.state {
            let detail = format!(
                "{} would settle execution {id} as {to}, but it is {from} by now",
                by.actor
            );
            if from != to {
                attempts::log::<A, Db>(
                    &mut tx,
                    &current.about(),
                    &Denial::Conflict.because(&detail),
                )
                .await?;
                tx.commit().await?;
            }
            return Err(Error::new(ErrorKind::Conflict, detail));
        }
        if let Some(obstacle) = obstacle(&current, to, &of_key) {
            let message = format!("execution {id} cannot go from {from} to {to}{obstacle}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let target = format!(
            "execution {id} of {} {}: from {from} to {to}",
            A::CONTRACT.name(),
            current.business_key
        );
        by.record_on::<Db>(
            &mut tx,
            "settle-execution",
            &target,
            Some(current.proposal.id()),
        )
        .await?;
        let settled = self
            .shared
            .record(&mut tx, current, outcome, Some(&by.actor))
            .await?;
        tx.commit().await?;
        self.shared.outbox.wake().notify_one();
        tracing::info!(
            action = A::CONTRACT.name(),
            execution = id,
            "{} settled it from {from} to {to}",
            by.actor
        );
        Ok(settled)
    }

    /// Whether it was built with a [`resolver`](super::GateBuilder::resolver).
    pub fn has_resolver(&self) -> bool {
        self.shared.resolver.is_some()
    }

    /// Runs that resolver without waiting for its time, and records who asked. It returns how many it settled.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if it has none, and as for [`resolve`](Self::resolve).
    pub async fn run_resolver(&self, by: &Authorisation) -> Result<usize, Error> {
        let resolver = self.shared.resolver.as_ref();
        let resolver =
            resolver.ok_or_else(|| Error::new(ErrorKind::Config, "this gate has no resolver"))?;
        let mut session = Session::open(self.shared.outbox.pool()).await?;
        by.record::<Db>(session.conn()?, "run-resolver", A::CONTRACT.name())
            .await?;
        session.finish();
        self.resolve(resolver, &resolver.actor).await
    }

    /// Asks `resolver` about each execution that is pending, or in doubt and past its deadline, and
    /// settles those that it knows about as `by`. It returns how many. A consumer calls it by itself
    /// for a gate that has a [`resolver`](super::GateBuilder::resolver).
    ///
    /// # Errors
    ///
    /// If the database is unavailable. Any other failure is logged, and that execution left.
    pub async fn resolve(&self, resolver: &impl Resolver, by: &Actor) -> Result<usize, Error> {
        let by = Authorisation::new(by.clone(), "a resolver asked the other system");
        let (mut page, mut settled) = (Page::first(100), 0);
        loop {
            let executions = self.unsettled(page).await?;
            let Some(last) = executions.last() else {
                return Ok(settled);
            };
            page = page.after(last.id);
            for execution in executions {
                if execution.state == ExecutionState::InDoubt && !execution.is_overdue {
                    continue;
                }
                match guard(self.shared.deadline, resolver.resolve(&execution)).await {
                    Ok(Some(outcome)) if outcome.state != execution.state => {
                        match self.settle(&execution, outcome, &by).await {
                            Ok(_) => settled += 1,
                            Err(error) if error.kind() == ErrorKind::Unavailable => {
                                return Err(error);
                            }
                            Err(error) => tracing::warn!(
                                "cannot settle execution {}: {error:#}",
                                execution.id
                            ),
                        }
                    }
                    Ok(_) => {}
                    Err(error) => {
                        tracing::warn!("cannot resolve execution {}: {error}", execution.id)
                    }
                }
            }
        }
    }
}

fn obstacle(execution: &Execution, to: ExecutionState, of_key: &OfKey) -> Option<String> {
    match execution.state {
        ExecutionState::Running | ExecutionState::InDoubt if !execution.is_overdue => {
            Some(format!(
                " before its deadline, {}, because the call may still arrive",
                execution.deadline
            ))
        }
        from if !may_settle(from, to) => Some(String::new()),
        ExecutionState::Failed if of_key.holder().is_some() => {
            Some(", because a later execution has taken its business key".into())
        }
        _ => None,
    }
}
