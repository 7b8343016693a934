//! What a gate does when its timers are due: calls that were not sent, and its resolver.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use chrono::DateTime;
use esp_core::{Action, Error};
use futures_util::future::join_all;

use super::state::RegularResolver;
use super::submit::submit_case;
use super::unsent::unsent_kind;
use super::{Execution, Gate, GateState, Outcome, Resolver};
use crate::consume::handler::HandlerError;
use crate::publish::outbox::Outbox;
use crate::publish::timers::firing::{Sealed, SetsTimers, TimerJobs, TimerWork};
use crate::publish::timers::table::{self, OURS, TimerRow, Wanted};
use crate::store::database::{Database, Session};

impl<A: Action, Db: Database> Sealed for Gate<A, Db> {}

impl<A: Action, Db: Database> SetsTimers<Db> for Gate<A, Db> {
    fn timer_jobs(&self, _: &Outbox<Db>) -> TimerJobs {
        jobs(&self.shared)
    }
}

pub(super) fn jobs<A: Action, Db: Database>(gate: &Arc<GateState<A, Db>>) -> TimerJobs {
    let mut jobs = TimerJobs::default();
    if gate.is_outside() {
        jobs.0.push(Arc::new(Calling(Arc::clone(gate))));
    }
    if gate.resolver.is_some() {
        let gate = Gate {
            shared: Arc::clone(gate),
        };
        jobs.0.push(Arc::new(Resolving {
            gate,
            polls: AtomicU32::new(0),
        }));
    }
    jobs
}

struct Calling<A: Action, Db: Database>(Arc<GateState<A, Db>>);

#[async_trait]
impl<A: Action, Db: Database> TimerWork for Calling<A, Db> {
    /// If the lease ends during a call, the ledger turns the second try away.
    async fn claim(&self) -> Result<Vec<TimerRow>, Error> {
        let (kinds, ahead) = (&[unsent_kind::<A>()], self.0.opener.clock.ahead());
        let wanted = Wanted {
            kinds,
            ahead,
            most: 8,
            lease: Duration::from_secs(15),
        };
        table::claim(self.0.outbox.pool(), wanted).await
    }

    async fn fire(&self, due: Vec<TimerRow>) -> Result<(), Error> {
        let tries = Vec::from_iter(due.iter().map(|timer| self.try_again(timer)));
        join_all(tries).await.into_iter().collect()
    }

    fn must_finish(&self) -> bool {
        true
    }
}

impl<A: Action, Db: Database> Calling<A, Db> {
    async fn try_again(&self, timer: &TimerRow) -> Result<(), Error> {
        let pool = self.0.outbox.pool();
        for ruling in &timer.records {
            let failure = match submit_case(&self.0, || self.0.prepare_again(ruling)).await {
                Ok((case, _)) => case.mendable().map(String::from),
                Err(error) => Some(error.to_string()),
            };
            if let Some(failure) = failure {
                timer.note_failure(pool, failure).await;
                return Ok(());
            }
        }
        // If it was not sent this time either, the timer has been set anew, and stays.
        let mut session = Session::open(pool).await?;
        let mut tx = session.begin_planning_afresh().await?;
        table::take::<Db>(&mut tx, &[timer]).await?;
        tx.commit().await
    }
}

/// Its one timer is never removed. Its lease is the interval, so one replica gets it that often.
struct Resolving<A: Action, Db: Database> {
    gate: Gate<A, Db>,
    polls: AtomicU32,
}

#[async_trait]
impl<A: Action, Db: Database> TimerWork for Resolving<A, Db> {
    async fn claim(&self) -> Result<Vec<TimerRow>, Error> {
        let (gate, kind) = (
            &self.gate.shared,
            format!("{OURS}resolver {}", A::CONTRACT.name()),
        );
        // Now and then, for a database that has gone back to before it.
        if self.polls.load(Relaxed).is_multiple_of(64) {
            let timer = TimerRow {
                key: kind.clone(),
                kind: kind.clone(),
                purpose: "resolve".into(),
                token: String::new(),
                records: Vec::new(),
                due: DateTime::UNIX_EPOCH,
            };
            timer.set_if_absent(gate.outbox.pool()).await?;
        }
        self.polls.fetch_add(1, Relaxed);
        let lease = gate
            .resolver
            .as_ref()
            .map_or(Duration::ZERO, |it| it.interval);
        let wanted = Wanted {
            kinds: &[kind],
            ahead: gate.opener.clock.ahead(),
            most: 1,
            lease,
        };
        table::claim(gate.outbox.pool(), wanted).await
    }

    async fn fire(&self, _: Vec<TimerRow>) -> Result<(), Error> {
        match &self.gate.shared.resolver {
            Some(resolver) => self.gate.resolve(resolver, &resolver.actor).await.map(drop),
            None => Ok(()),
        }
    }
}

impl Resolver for RegularResolver {
    async fn resolve(&self, execution: &Execution) -> Result<Option<Outcome>, HandlerError> {
        (self.resolve)(execution).await
    }
}
