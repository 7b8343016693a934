//! Describing a gate.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use esp_core::__private::{Settlement, Subscriptions};
use esp_core::registry::Schema;
use esp_core::{Access, Action, Data, Draft, Error, ErrorKind, EventClass, OwnedBy, Producer};
use esp_core::{Proposes, Retraction, RulesOn, Settles, Wraps};

use super::input::GateInput;
use super::recovery::published::OutcomeReader;
use super::state::{ConditionCheck, Executor, Recheck};
use super::{Check, Execute, Gate, GateState, Outcome, OutsidePermit, Permit};
use crate::backoff::bounded;
use crate::consume::handler::Handler;
use crate::publish::outbox::Outbox;
use crate::store::database::Database;

/// Says whom a [`Gate`] trusts and what it checks. It needs a type of proposal, a type of ruling
/// and a re-check, and ends with the execution.
#[must_use = "call `.in_database(..)` or `.outside(..)` to get the gate"]
pub struct GateBuilder<A: Action, Db: Database> {
    outbox: Outbox<Db>,
    subscriptions: Subscriptions,
    inputs: Vec<GateInput<A>>,
    conditions: Vec<ConditionCheck<A, Db>>,
    recheck: Option<Recheck<A, Db>>,
    announce: Result<Box<dyn Fn(Settlement) -> Draft + Send + Sync>, Error>,
    outcomes: Result<OutcomeReader, Error>,
    deadline: Duration,
    shares_transactions: bool,
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Starts to describe the gate whose outcomes `executor` publishes as `O`.
    pub fn builder<O>(outbox: &Outbox<Db>, executor: &Producer<A::Executor>) -> GateBuilder<A, Db>
    where
        O: Settles<Action = A> + OwnedBy<A::Executor>,
    {
        GateBuilder::new::<O>(outbox.clone(), executor.clone())
    }
}

impl<A: Action, Db: Database> GateBuilder<A, Db> {
    fn new<O>(outbox: Outbox<Db>, executor: Producer<A::Executor>) -> Self
    where
        O: Settles<Action = A> + OwnedBy<A::Executor>,
    {
        let subscriptions = Subscriptions::new(executor.deployment());
        let publishes = executor.check_publishes::<O>();
        let outcomes = OutcomeReader::new::<O>(executor.deployment());
        let announce = move |settlement: Settlement| settlement.draft::<O, _>(&executor).erase();
        Self {
            outbox,
            subscriptions,
            inputs: Vec::new(),
            conditions: Vec::new(),
            recheck: None,
            announce: publishes.map(|()| Box::new(announce) as _),
            outcomes,
            deadline: Duration::from_secs(10),
            shares_transactions: false,
        }
    }

    /// Accepts rulings on proposals of type `P`. Call it for each context that proposes.
    pub fn proposals<P: Proposes<Action = A>>(self) -> Self {
        self.input(GateInput::proposal::<P>())
    }

    /// Accepts rulings of type `R` that one of these principals of the keyring has signed.
    pub fn rulings<R: RulesOn<Action = A>>(
        self,
        trusted: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.input(GateInput::ruling::<R>(
            trusted.into_iter().map(Into::into).collect(),
        ))
    }

    /// Closes a proposal when its owner publishes a `W` about it.
    pub fn retractions<W: Wraps<Content = Retraction<P>>, P: Proposes<Action = A>>(self) -> Self {
        self.input(GateInput::retraction::<W, P>())
    }

    fn input(mut self, input: GateInput<A>) -> Self {
        (input.subscribe)(&mut self.subscriptions);
        self.inputs.push(input);
        self
    }

    /// Declares the gate's purpose and clearance, for the proposals and rulings that it reads.
    pub fn access(mut self, access: Access) -> Self {
        self.subscriptions.access(access);
        self
    }

    /// Teaches the gate the condition `C`. A ruling with a condition that it was not taught is
    /// refused. [`Check`] says how a check answers.
    pub fn condition<C: Data>(mut self, check: impl for<'a> Handler<C, Check<'a, A, Db>>) -> Self {
        let check = Arc::new(check);
        self.conditions.push(Box::new(move |condition, cx| {
            let (check, condition) = (Arc::clone(&check), condition.get::<C>()?);
            Some(Box::pin(async move { check.handle(&condition, cx).await }))
        }));
        self
    }

    /// Sets the executor's own last look at current state, which may have changed since the
    /// ruling. [`Check`] says how it answers.
    pub fn recheck(mut self, check: impl for<'a> Handler<A, Check<'a, A, Db>>) -> Self {
        let check = Arc::new(check);
        self.recheck = Some(Box::new(move |cx| {
            let check = Arc::clone(&check);
            Box::pin(async move { check.handle(cx.action(), cx).await })
        }));
        self
    }

    /// Sets how long each check, the execution and a resolver may take. The default is 10 s.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = bounded(deadline);
        self
    }

    /// Lets a consumer decide up to 32 waiting rulings in one transaction, which is much quicker.
    ///
    /// A denial or a rejection undoes only its own action. After any other failure the transaction
    /// is rolled back and each ruling is tried alone, so the checks and an action in the database
    /// may be called again for one execution. Only the run that commits leaves anything, and an
    /// outside call is still made once. Leave this off if different subjects' actions lock the same
    /// rows, or if one uses `SET LOCAL`, which would apply to its neighbours too.
    ///
    /// An action that commits by mistake commits its neighbours' keys too. If it then hangs, or the
    /// process or its connection is lost, they are in doubt as it is.
    pub fn share_transactions(mut self) -> Self {
        self.shares_transactions = true;
        self
    }

    /// Builds a gate whose action is executed in the gate's own transaction.
    ///
    /// If `execute` [rejects](crate::HandlerError::reject), its writes are undone and the execution
    /// has failed. After any other error, nothing at all has happened.
    ///
    /// # Errors
    ///
    /// [`Config`](ErrorKind::Config) if a required part is missing, and
    /// [`Forbidden`](ErrorKind::Forbidden) if a product does not allow the gate's access.
    pub fn in_database(
        self,
        execute: impl for<'a> Execute<Permit<'a, A, Db>, ()>,
    ) -> Result<Gate<A, Db>, Error> {
        let execute = Arc::new(execute);
        self.build(Executor::InDatabase(Box::new(move |permit| {
            let execute = Arc::clone(&execute);
            Box::pin(async move { execute.execute(permit).await })
        })))
    }

    /// Builds a gate whose action is executed by another system.
    ///
    /// Any error from `execute`, like a panic or a time-out, leaves the execution in doubt. Only
    /// [`Outcome::failed`] says that nothing happened.
    ///
    /// # Errors
    ///
    /// As [`in_database`](Self::in_database).
    pub fn outside(
        self,
        execute: impl for<'a> Execute<OutsidePermit<'a, A>, Outcome>,
    ) -> Result<Gate<A, Db>, Error> {
        let execute = Arc::new(execute);
        self.build(Executor::Outside(Box::new(move |permit| {
            let execute = Arc::clone(&execute);
            Box::pin(async move { execute.execute(permit).await })
        })))
    }

    fn build(self, executor: Executor<A, Db>) -> Result<Gate<A, Db>, Error> {
        let lacks = |what: &str| Error::new(ErrorKind::Config, format!("it has no {what}"));
        let is_proposal =
            |input: &GateInput<A>| input.contract.class() == EventClass::ProposedAction;
        let built = if !self.inputs.iter().any(is_proposal) {
            Err(lacks("type of proposal: call `.proposals::<..>()`"))
        } else if self.inputs.iter().all(|input| input.trusted.is_empty()) {
            Err(lacks("trusted ruler: call `.rulings::<..>([principal])`"))
        } else {
            let recheck = self
                .recheck
                .ok_or_else(|| lacks("re-check of current state: call `.recheck(..)`"));
            recheck.and_then(|recheck| {
                Ok(GateState {
                    outbox: self.outbox,
                    opener: self.subscriptions.finish()?,
                    inputs: self.inputs,
                    conditions: self.conditions,
                    recheck,
                    executor,
                    announce: self.announce?,
                    deadline: self.deadline,
                    shares_transactions: self.shares_transactions,
                    action_schema: Schema::of::<A>()
                        .map_err(|error| Error::new(ErrorKind::Config, error.to_string()))?,
                    answers: Default::default(),
                    outcomes: self.outcomes?,
                    calls: Default::default(),
                    fence: Default::default(),
                })
            })
        };
        let shared = built.map_err(|error| {
            error.during(format!("cannot build the gate of {}", A::CONTRACT.name()))
        })?;
        Ok(Gate {
            shared: Arc::new(shared),
        })
    }
}

impl<A: Action, Db: Database> fmt::Debug for GateBuilder<A, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GateBuilder")
            .field("action", &A::CONTRACT.name())
            .finish_non_exhaustive()
    }
}
