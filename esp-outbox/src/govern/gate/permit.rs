//! What the gate lends.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use esp_core::{Action, Draft, Metadata};

use super::ExecutionState;
use crate::consume::handler::HandlerError;
use crate::store::database::Database;

/// Leave to execute an action in the database, once.
///
/// It borrows the gate's transaction, which also writes the ledger. It cannot be built, cloned,
/// stored or sent to another task. Write a consequential function so that it takes one by value.
pub struct Permit<'tx, A: Action, Db: Database> {
    pub(super) action: &'tx A,
    pub(super) ruling: &'tx Metadata,
    /// Wrapped so that a permit keeps the auto traits that it was released with.
    pub(super) emitted: AssertUnwindSafe<&'tx mut Vec<Draft>>,
    pub(super) conn: &'tx mut Db::Connection,
}

impl<'tx, A: Action, Db: Database> Permit<'tx, A, Db> {
    /// The action, read from the proposal's signed bytes.
    pub fn action(&self) -> &'tx A {
        self.action
    }

    /// The envelope of the ruling that admitted it.
    pub fn ruling(&self) -> &'tx Metadata {
        self.ruling
    }

    /// The connection, inside the gate's transaction.
    pub fn db(&mut self) -> &mut Db::Connection {
        self.conn
    }

    /// Enqueues an event in the gate's transaction, as caused by the ruling. It is published only if
    /// the action commits, and an invalid one fails the action.
    pub fn emit<E>(&mut self, draft: Draft<E>) {
        self.emitted.push(draft.erase());
    }
}

/// Leave to execute an action in another system, once.
///
/// It is lent only after the ledger has committed the intent, and has no connection. It cannot be
/// built, cloned, stored or sent to another task.
pub struct OutsidePermit<'call, A: Action> {
    pub(super) action: &'call A,
    pub(super) ruling: &'call Metadata,
    pub(super) idempotency_key: &'call str,
    pub(super) try_key: &'call str,
    pub(super) deadline: Instant,
}

impl<'call, A: Action> OutsidePermit<'call, A> {
    /// The action, read from the proposal's signed bytes.
    pub fn action(&self) -> &'call A {
        self.action
    }

    /// The envelope of the ruling that admitted it.
    pub fn ruling(&self) -> &'call Metadata {
        self.ruling
    }

    /// A UUID made from the business key. The other system must honour it: that is the only
    /// guard against a call which arrives after its execution was settled as failed.
    pub fn idempotency_key(&self) -> &'call str {
        self.idempotency_key
    }

    /// The same UUID until an execution under this business key has certainly failed, and another
    /// after each failure. Use it in place of [`idempotency_key`](Self::idempotency_key) if the other
    /// system would answer a second try with the first one's decline. It is then no guard against a `failed`
    /// that was said by mistake.
    pub fn try_key(&self) -> &'call str {
        self.try_key
    }

    /// When the gate stops waiting, and the execution is in doubt.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}

/// The context of a condition's check, of the executor's re-check, or of a reservation.
///
/// `Ok` means that the check holds, and [`HandlerError::reject`] that it does not. Any other error
/// decides nothing, and the ruling can be submitted again.
pub struct Check<'tx, A: Action, Db: Database> {
    pub(super) action: &'tx A,
    /// Set once the connection is asked for. Until then the check can have changed nothing.
    pub(super) has_used_db: &'tx mut bool,
    pub(super) conn: &'tx mut Db::Connection,
}

impl<'tx, A: Action, Db: Database> Check<'tx, A, Db> {
    /// The action that is about to be executed.
    pub fn action(&self) -> &'tx A {
        self.action
    }

    /// The connection, inside the gate's transaction. On PostgreSQL, lock what you read with
    /// `FOR UPDATE`, so that it still holds at the commit.
    pub fn db(&mut self) -> &mut Db::Connection {
        *self.has_used_db = true;
        self.conn
    }
}

/// The context of the hook that settles a [reservation](super::GateBuilder::reserve).
pub struct Settling<'tx, Db: Database> {
    pub(super) state: ExecutionState,
    pub(super) previous: ExecutionState,
    pub(super) emitted: &'tx mut Vec<Draft>,
    pub(super) conn: &'tx mut Db::Connection,
}

impl<Db: Database> Settling<'_, Db> {
    /// How the execution has ended. If it is [`Failed`](ExecutionState::Failed), release what was reserved.
    pub fn state(&self) -> ExecutionState {
        self.state
    }

    /// Where it stood before. One that had an effect can be settled again, as when it is reversed.
    pub fn previous(&self) -> ExecutionState {
        self.previous
    }

    /// The connection, inside the transaction that settles the ledger.
    pub fn db(&mut self) -> &mut Db::Connection {
        self.conn
    }

    /// Enqueues an event in that transaction, as caused by the ruling. If the call was
    /// [not sent](super::Outcome::not_sent) and will be tried again, nothing has ended and none is.
    pub fn emit<E>(&mut self, draft: Draft<E>) {
        self.emitted.push(draft.erase());
    }
}

impl<Db: Database> fmt::Debug for Settling<'_, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settling")
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}

/// Causes the consequence that a permit `P` allows, and answers with a `T`.
///
/// Any `async fn` or async closure that takes the permit is one.
#[diagnostic::on_unimplemented(
    message = "this cannot execute an action, because it does not take `{P}`",
    note = "write `async fn execute(permit: {P}) -> Result<{T}, HandlerError>`"
)]
pub trait Execute<P, T>: Send + Sync + 'static {
    /// Executes the action.
    fn execute(&self, permit: P) -> impl Future<Output = Result<T, HandlerError>> + Send;
}

#[diagnostic::do_not_recommend]
impl<F, P, T, Fut> Execute<P, T> for F
where
    F: FnOnce(P) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<T, HandlerError>> + Send,
{
    fn execute(&self, permit: P) -> impl Future<Output = Result<T, HandlerError>> + Send {
        self.clone()(permit)
    }
}

macro_rules! debug_by_action {
    ($($name:ident $(<$db:ident>)?),+) => {$(
        impl<A: Action $(, $db: Database)?> fmt::Debug for $name<'_, A $(, $db)?> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("action", &A::CONTRACT.name())
                    .finish_non_exhaustive()
            }
        }
    )+};
}

debug_by_action!(Permit<Db>, OutsidePermit, Check<Db>);
