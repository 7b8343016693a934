//! The gate as a step of a consumer's transaction.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use esp_core::__private::{Opened, Opener};
use esp_core::transport::{History, Record};
use esp_core::{Action, Error, EventClass, Reason, Refusal};
use futures_util::FutureExt;
use sqlx::Pool;

use super::case::Case;
use super::decision::{Decision, Decisions};
use super::denial::Denied;
use super::execution::About;
use super::submit::submit;
use super::{Gate, GateState, attempts, later};
use crate::consume::consumer::ConsumerBuilder;
use crate::consume::gate_step::{Decided, GateStep, OutsideCall, Prepared};
use crate::consume::handler::HandlerError;
use crate::publish::timers::firing::TimerJobs;
use crate::store::database::Database;

impl<Db: Database, S: Send + Sync + 'static> ConsumerBuilder<Db, S> {
    /// Puts a gate's rulings and retractions before it, as they arrive.
    ///
    /// A gate on this consumer's pool runs in its transactions. One on another pool uses
    /// transactions of its own, which is slower, and shares none.
    pub fn execute<A: Action>(self, gate: Gate<A, Db>) -> Self {
        self.add_gate(gate.shared.clone(), |subscriptions| {
            subscriptions.reading.actions.push(A::CONTRACT);
            let mut classes = Vec::new();
            for input in &gate.shared.inputs {
                if input.contract.class() == EventClass::ProposedAction {
                    subscriptions.refuse(input.contract);
                } else {
                    (input.subscribe)(subscriptions);
                    classes.push(input.contract.class());
                }
            }
            classes
        })
    }
}

#[async_trait]
impl<A: Action, Db: Database> GateStep<Db> for GateState<A, Db> {
    fn action(&self) -> &'static str {
        A::CONTRACT.name()
    }

    fn shares_transactions(&self) -> bool {
        self.shares_transactions
    }

    fn pool(&self) -> &Pool<Db> {
        self.outbox.pool()
    }

    async fn submit_apart(self: Arc<Self>, record: &Record) -> Result<(), HandlerError> {
        let (case, _) = submit(&self, record).await?;
        case.mendable()
            .map_or(Ok(()), |why| Err(HandlerError::reject(why)))
    }

    fn deadline(&self) -> Duration {
        self.deadline
    }

    async fn prepare(
        &self,
        opened: &Opened,
        record: &Record,
        since: Instant,
    ) -> Result<Prepared, Error> {
        self.note_still_whole().await;
        let case = self.prepare_case(record, Some(opened), since).await?;
        let refusal = case
            .mendable()
            .map(|why| Refusal::new(Reason::Rejected, why));
        let About {
            proposal,
            ruling,
            business_key,
            ..
        } = &case.about;
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let events = proposal.iter().chain(ruling).map(|it| hasher.hash_one(it));
        let concerns = events
            .chain(business_key.iter().map(|it| hasher.hash_one(it)))
            .collect();
        Ok(Prepared {
            admits: case.admits(),
            case: Box::new(case),
            refusal,
            concerns,
        })
    }

    fn read_ahead_in(&self, log: Arc<dyn History>, reader: &Opener) {
        self.barrier.set_source(self.source(log, reader));
    }

    async fn read_ahead(&self) -> Result<(), Error> {
        self.catch_up().await
    }

    fn timer_jobs(self: Arc<Self>) -> TimerJobs {
        later::jobs(&self)
    }

    async fn decide(
        self: Arc<Self>,
        conn: &mut Db::Connection,
        cases: &[Prepared],
    ) -> Result<Option<Box<dyn Decided>>, HandlerError> {
        let cases: Option<Vec<&Case<A>>> = cases.iter().map(|it| it.case.downcast_ref()).collect();
        let decisions = self
            .decide_cases(conn, &cases.ok_or_else(HandlerError::misrouted)?)
            .await?;
        Ok(decisions.map(|it| Box::new(it) as _))
    }

    async fn log_denial(
        &self,
        conn: &mut Db::Connection,
        prepared: &Prepared,
    ) -> Result<(), Error> {
        match prepared.case.downcast_ref() {
            Some(case) => self.log_case(conn, case).await.map(drop),
            None => Ok(()),
        }
    }

    async fn log_refusal(
        &self,
        conn: &mut Db::Connection,
        record: &Record,
        refusal: &Refusal,
    ) -> Result<(), Error> {
        let claimed = record.headers().get("ce_type");
        let mut names = self.inputs.iter().map(|it| it.contract.name().as_bytes());
        if names.any(|name| claimed == Some(name)) {
            attempts::log::<A, Db>(conn, &About::default(), &Denied::not_genuine(refusal)).await?;
        }
        Ok(())
    }
}

impl<A: Action, Db: Database> Decided for Decisions<A, Db> {
    fn count(&self) -> usize {
        self.made.len()
    }

    fn committed(self: Box<Self>) -> Vec<Option<OutsideCall>> {
        let gate = Arc::clone(&self.gate);
        let call = |decision| {
            let (Decision::Call(call), gate) = (decision, Arc::clone(&gate)) else {
                return None;
            };
            Some(async move { gate.call_outside(*call).await.map(drop) }.boxed())
        };
        self.confirm().into_iter().map(call).collect()
    }
}
