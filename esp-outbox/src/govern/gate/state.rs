//! What a gate is made of, and what it remembers in this process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use esp_core::__private::{EndReport, Opener, Settlement, avro};
use esp_core::registry::Schema;
use esp_core::transport::History;
use esp_core::{Action, Actor, Condition, Draft, ProductContract, Quorum};
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::barrier::memory::Barrier;
use super::calls::{Answers, Calls};
use super::input::GateInput;
use super::recovery::published::OutcomeReader;
use super::{Budget, Check, Execution, Outcome, OutsidePermit, Permit, Settling};
use crate::consume::handler::HandlerError;
use crate::keys::handle::Keys;
use crate::publish::outbox::Outbox;
use crate::store::database::Database;

type Run<'a, T = ()> = BoxFuture<'a, Result<T, HandlerError>>;

/// Gives `None` for a condition of another type.
pub(super) type ConditionCheck<A, Db> =
    Box<dyn for<'a> Fn(&Condition, Check<'a, A, Db>) -> Option<Run<'a>> + Send + Sync>;
pub(super) type Recheck<A, Db> = Box<dyn for<'a> Fn(Check<'a, A, Db>) -> Run<'a> + Send + Sync>;
pub(super) type InDatabase<A, Db> = Box<dyn for<'a> Fn(Permit<'a, A, Db>) -> Run<'a> + Send + Sync>;
pub(super) type Outside<A> =
    Box<dyn for<'a> Fn(OutsidePermit<'a, A>) -> Run<'a, Outcome> + Send + Sync>;

pub(super) type Settle<A, Db> =
    Box<dyn for<'a> Fn(&'a A, Settling<'a, Db>) -> Run<'a> + Send + Sync>;
pub(super) type Resolve =
    Box<dyn for<'a> Fn(&'a Execution) -> Run<'a, Option<Outcome>> + Send + Sync>;
pub(super) type Applies<A> = Box<dyn Fn(&A) -> bool + Send + Sync>;
pub(super) type DraftEnd<A> = Box<dyn Fn(EndReport, Option<A>) -> Draft + Send + Sync>;

/// The application's own hold on what an outside call will spend.
pub(super) struct Reservation<A: Action, Db: Database> {
    pub(super) reserve: Recheck<A, Db>,
    pub(super) settle: Settle<A, Db>,
}

/// How the ends of proposals are published.
pub(super) struct EndEvents<A: Action> {
    pub(super) product: ProductContract,
    pub(super) draft: DraftEnd<A>,
    /// An action need not be `Clone`, so it is copied through its encoding.
    pub(super) reader: avro::Reader<A>,
}

/// A resolver that runs by itself.
pub(super) struct RegularResolver {
    pub(super) resolve: Resolve,
    pub(super) actor: Actor,
    pub(super) interval: Duration,
}

pub(super) enum Executor<A: Action, Db: Database> {
    InDatabase(InDatabase<A, Db>),
    Outside(Outside<A>),
}

pub(super) struct GateState<A: Action, Db: Database> {
    pub(super) outbox: Outbox<Db>,
    pub(super) opener: Opener,
    /// By the opener's route.
    pub(super) inputs: Vec<GateInput<A>>,
    pub(super) action_schema: Schema,
    pub(super) conditions: Vec<ConditionCheck<A, Db>>,
    pub(super) recheck: Recheck<A, Db>,
    /// Set if the action has personal fields.
    pub(super) keys: Option<Keys>,
    pub(super) quorums: Vec<(Quorum, Applies<A>)>,
    pub(super) budgets: Vec<Budget<A>>,
    /// The database is known to have them as they are declared.
    pub(super) are_budgets_checked: AtomicBool,
    pub(super) reservation: Option<Reservation<A, Db>>,
    pub(super) executor: Executor<A, Db>,
    pub(super) resolver: Option<RegularResolver>,
    pub(super) ends: Option<EndEvents<A>>,
    pub(super) max_clock_skew: Duration,
    pub(super) barrier: Barrier,
    pub(super) announce: Box<dyn Fn(Settlement) -> Draft + Send + Sync>,
    pub(super) deadline: Duration,
    pub(super) shares_transactions: bool,
    pub(super) outcomes: OutcomeReader,
    pub(super) calls: Calls,
    pub(super) answers: Answers,
    pub(super) fence: Fence,
}

impl<A: Action, Db: Database> GateState<A, Db> {
    pub(super) fn is_outside(&self) -> bool {
        matches!(self.executor, Executor::Outside(_))
    }

    /// Whether an execution holds more than its business key.
    pub(super) fn has_holds(&self) -> bool {
        !self.budgets.is_empty() || self.reservation.is_some()
    }
}

/// Keeps a gate shut between a new start of its database and the end of its recovery.
#[derive(Default)]
pub(super) struct Fence {
    /// What the gate recovers from by itself, if it was given that. It is locked while it does.
    pub(super) log: tokio::sync::Mutex<Option<Arc<dyn History>>>,
    /// Whether this process has known the ledger to be checked. If the database then says that it
    /// never was, it has gone back to before that.
    pub(super) was_checked: AtomicBool,
    pub(super) last_note: Mutex<Option<Instant>>,
}

impl Fence {
    pub(super) fn is_shut(&self, checked: Option<i64>, server_start: i64) -> bool {
        let was_checked = self.was_checked.fetch_or(checked.is_some(), Relaxed);
        checked.map_or(was_checked, |checked| checked != server_start)
    }
}
