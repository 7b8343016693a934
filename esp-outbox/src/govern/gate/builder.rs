//! Describing a gate.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use esp_core::__private::{Settlement, Subscriptions, avro};
use esp_core::registry::Schema;
use esp_core::{
    Access, Action, ActorKind, Data, Draft, Error, ErrorKind, EventClass, OwnedBy, Producer,
};
use esp_core::{Actor, Ends, Proposes, Quorum, Retraction, RulesOn, Settles, Wraps};

use super::input::GateInput;
use super::recovery::published::OutcomeReader;
use super::state::{
    Applies, ConditionCheck, EndEvents, Executor, Recheck, RegularResolver, Reservation,
};
use super::{
    Budget, Check, Execute, Gate, GateState, Outcome, OutsidePermit, Permit, Resolver, Settling,
};
use crate::backoff::bounded;
use crate::consume::handler::Handler;
use crate::govern::closeness::check_keeps_close;
use crate::keys::handle::Keys;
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
    keys: Option<Keys>,
    quorums: Vec<(Quorum, Applies<A>)>,
    budgets: Vec<Budget<A>>,
    reservation: Option<Reservation<A, Db>>,
    resolver: Option<RegularResolver>,
    producer: Producer<A::Executor>,
    ends: Option<Result<EndEvents<A>, Error>>,
    max_clock_skew: Duration,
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
        let producer = executor.clone();
        let announce = move |settlement: Settlement| settlement.draft::<O, _>(&executor).erase();
        Self {
            outbox,
            subscriptions,
            inputs: Vec::new(),
            conditions: Vec::new(),
            recheck: None,
            keys: None,
            quorums: Vec::new(),
            budgets: Vec::new(),
            reservation: None,
            resolver: None,
            producer,
            ends: None,
            max_clock_skew: Duration::from_secs(30),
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
        self.recheck = Some(erase_check(check));
        self
    }

    /// Gives it the keys of the action's [`Personal`](esp_core::Personal) fields, which such an action needs. The
    /// gate opens each before its checks, and [denies](super::Denial::Erased) the action if a person is erased.
    pub fn keys(mut self, keys: &Keys) -> Self {
        self.keys = Some(keys.clone());
        self
    }

    /// Publishes how each proposal ends as an `E`, with its action.
    pub fn ends<E: Ends<Action = A> + OwnedBy<A::Executor>>(mut self) -> Self {
        let producer = self.producer.clone();
        self.ends = Some(producer.check_publishes::<E>().and_then(|()| {
            Ok(EndEvents {
                product: E::CONTRACT.product(),
                reader: Schema::of::<A>()
                    .and_then(|own| avro::Reader::new(&own))
                    .map_err(config)?,
                draft: Box::new(move |report, action| {
                    report.draft::<E, _>(action, &producer).erase()
                }),
            })
        }));
        self
    }

    /// Adds a limit. An action is executed only if it fits in every one.
    pub fn budget(mut self, budget: Budget<A>) -> Self {
        self.budgets.push(budget);
        self
    }

    /// Demands that a ruling records a quorum's approvals, for the actions to which this `applies`.
    /// The ruler's key signs for all approvers, so this guards against its policy, not against it.
    pub fn quorum(
        mut self,
        quorum: Quorum,
        applies: impl Fn(&A) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.quorums.push((quorum, Box::new(applies)));
        self
    }

    /// Holds something in your own tables for as long as an outside call may have spent it.
    ///
    /// `reserve` writes in the transaction that commits the intent, after the re-check. `settle`
    /// writes in the one that ends the execution, whether by its answer, a resolver or a person.
    ///
    /// Refuse in the re-check, and not in `reserve`: that is also called for an execution which the
    /// database had forgotten, or which turns out not to have failed, and that money may be gone.
    /// If a hook fails during a recovery, that is logged as a conflict and the recovery goes on.
    pub fn reserve(
        mut self,
        reserve: impl for<'a> Handler<A, Check<'a, A, Db>>,
        settle: impl for<'a> Handler<A, Settling<'a, Db>>,
    ) -> Self {
        let settle = Arc::new(settle);
        self.reservation = Some(Reservation {
            reserve: erase_check(reserve),
            settle: Box::new(move |action, cx| {
                let settle = Arc::clone(&settle);
                Box::pin(async move { settle.handle(action, cx).await })
            }),
        });
        self
    }

    /// Has one replica of the gate's consumer call [`Gate::resolve`] at this `interval`, and at most once a second.
    pub fn resolver(
        mut self,
        resolver: impl Resolver + 'static,
        by: Actor,
        interval: Duration,
    ) -> Self {
        let resolver = Arc::new(resolver);
        self.resolver = Some(RegularResolver {
            resolve: Box::new(move |execution| {
                let resolver = Arc::clone(&resolver);
                Box::pin(async move { resolver.resolve(execution).await })
            }),
            actor: by,
            interval: bounded(interval),
        });
        self
    }

    /// Accepts proposals, rulings and retractions that were first published in this
    /// [environment](esp_core::Deployment::origin), and denies those from any that is not accepted.
    /// By default the origin is not checked.
    pub fn accept_origin(mut self, origin: impl Into<String>) -> Self {
        self.subscriptions.accept_origin(origin.into());
        self
    }

    /// Sets how far a ruling may be dated ahead of the database's clock. The default is 30 s.
    pub fn max_clock_skew(mut self, skew: Duration) -> Self {
        self.max_clock_skew = bounded(skew);
        self
    }

    /// Sets how long each check, the execution and a resolver may take. The default is 10 s.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = bounded(deadline);
        self
    }

    /// Lets a consumer decide up to 60 waiting rulings in one transaction, which is much quicker.
    ///
    /// A denial or a rejection undoes only its own action. After any other failure the transaction
    /// is rolled back and each ruling is tried alone, so the checks and an action in the database
    /// may be called again for one execution. Only the run that commits leaves anything, and an
    /// outside call is still made once. Leave this off if different subjects' actions lock the same
    /// rows, or if one uses `SET LOCAL`, which would apply to its neighbours too.
    /// Rulings on one proposal or one business key never share a transaction.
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
    /// [`Config`](ErrorKind::Config) if a required part is missing or a setting is unusable, and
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
    /// [`Outcome::failed`] and [`Outcome::not_sent`] say that nothing happened.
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
        let action = A::CONTRACT.name();
        let built = self
            .check(&executor)
            .and_then(|()| self.into_state(executor));
        let shared =
            built.map_err(|error| error.during(format!("cannot build the gate of {action}")))?;
        Ok(Gate {
            shared: Arc::new(shared),
        })
    }

    fn check(&self, executor: &Executor<A, Db>) -> Result<(), Error> {
        let contracts = self.inputs.iter().map(|input| input.contract);
        let proposals =
            Vec::from_iter(contracts.filter(|it| it.class() == EventClass::ProposedAction));
        if proposals.is_empty() {
            return Err(lacks("type of proposal: call `.proposals::<..>()`"));
        }
        if self.inputs.iter().all(|input| input.trusted.is_empty()) {
            return Err(lacks("trusted ruler: call `.rulings::<..>([principal])`"));
        }
        if self.reservation.is_some() && matches!(executor, Executor::InDatabase(_)) {
            return Err(config(
                "`reserve` is for `outside`: an action in the database commits with its checks",
            ));
        }
        if let Some(resolver) = &self.resolver {
            if resolver.interval < Duration::from_secs(1) {
                return Err(config(
                    "the interval of its `resolver` must be at least a second",
                ));
            }
            if resolver.actor.kind() == ActorKind::AiAgent {
                return Err(config(
                    "the actor of its `resolver` is an AI agent, which cannot settle",
                ));
            }
        }
        // No error, because release 0.1.0 built such a gate.
        if self.deadline.is_zero() {
            tracing::warn!(
                action = A::CONTRACT.name(),
                "the gate's `deadline` is zero, so nothing has time to run"
            );
        }
        (self
            .quorums
            .iter()
            .try_for_each(|(quorum, _)| quorum.check()))
        .map_err(config)?;
        Budget::check_all(&self.budgets).map_err(config)?;
        if let Some(Ok(ends)) = &self.ends {
            let why = "the end of a proposal carries its action";
            (proposals.iter())
                .try_for_each(|it| check_keeps_close(it.product(), ends.product, why))?;
        }
        Ok(())
    }

    fn into_state(self, executor: Executor<A, Db>) -> Result<GateState<A, Db>, Error> {
        let action_schema = Schema::of::<A>().map_err(config)?;
        let no_keys = || lacks("keys for the action's personal fields: call `.keys(..)`");
        Ok(GateState {
            keys: action_schema
                .has_personal_fields()
                .then(|| self.keys.ok_or_else(no_keys))
                .transpose()?,
            recheck: (self.recheck)
                .ok_or_else(|| lacks("re-check of current state: call `.recheck(..)`"))?,
            outbox: self.outbox,
            opener: self.subscriptions.finish()?,
            inputs: self.inputs,
            conditions: self.conditions,
            quorums: self.quorums,
            budgets: self.budgets,
            are_budgets_checked: false.into(),
            reservation: self.reservation,
            executor,
            resolver: self.resolver,
            announce: self.announce?,
            ends: self.ends.transpose()?,
            max_clock_skew: self.max_clock_skew,
            deadline: self.deadline,
            shares_transactions: self.shares_transactions,
            action_schema,
            outcomes: self.outcomes?,
            answers: Default::default(),
            calls: Default::default(),
            fence: Default::default(),
            barrier: Default::default(),
        })
    }
}

fn erase_check<A: Action, Db: Database>(
    check: impl for<'a> Handler<A, Check<'a, A, Db>>,
) -> Recheck<A, Db> {
    let check = Arc::new(check);
    Box::new(move |cx| {
        let check = Arc::clone(&check);
        Box::pin(async move { check.handle(cx.action(), cx).await })
    })
}

fn config(why: impl ToString) -> Error {
    Error::new(ErrorKind::Config, why.to_string())
}

fn lacks(what: &str) -> Error {
    config(format!("it has no {what}"))
}

impl<A: Action, Db: Database> fmt::Debug for GateBuilder<A, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GateBuilder")
            .field("action", &A::CONTRACT.name())
            .finish_non_exhaustive()
    }
}
