//! What each kind of handler is lent. What a kind may not do, it is not given the means to do.

use std::fmt;

use esp_core::Draft;

use crate::store::database::Database;

/// A transaction, as lent to one handler for one event.
pub(crate) struct Scope<'a, Db: Database> {
    pub(crate) conn: &'a mut Db::Connection,
    pub(crate) emitted: &'a mut Vec<Draft>,
}

macro_rules! transactional {
    ($(#[$doc:meta])+ $name:ident) => {
        $(#[$doc])+
        pub struct $name<'a, Db: Database, S = ()> {
            pub(crate) scope: Scope<'a, Db>,
            pub(crate) state: &'a S,
        }

        impl<'a, Db: Database, S> $name<'a, Db, S> {
            /// The connection, inside the transaction that marks the event as handled.
            pub fn db(&mut self) -> &mut Db::Connection {
                self.scope.conn
            }

            /// The application's [state](crate::ConsumerBuilder::state).
            pub fn state(&self) -> &'a S {
                self.state
            }
        }

        impl<Db: Database, S> fmt::Debug for $name<'_, Db, S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

transactional! {
    /// The context of a handler that writes a fact to its database, and does nothing else.
    Projection
}

transactional! {
    /// The context of a handler that writes to its database and publishes further events.
    Reaction
}

transactional! {
    /// The context of a handler that forms governed events from a foreign record. What it emits is
    /// marked as translated, names that record, and has the same id whenever it is formed again.
    Translation
}
transactional! {
    /// The context of a handler that reads a proposal and rules on it.
    Assessment
}

macro_rules! emits {
    ($($name:ident),+) => {$(
        impl<Db: Database, S> $name<'_, Db, S> {
            /// Enqueues an event in this transaction, as caused by the one being handled.
            ///
            /// If the draft is invalid, nothing commits and the handled event becomes a dead
            /// letter that says why.
            pub fn emit<E>(&mut self, draft: Draft<E>) {
                self.scope.emitted.push(draft.erase());
            }
        }
    )+};
}

emits!(Reaction, Translation, Assessment);

/// The context of a handler that calls the outside world for something routine, such as an email.
///
/// It has no transaction, so it runs at least once. For anything that must not happen twice,
/// propose an action.
pub struct Effect<'a, S = ()> {
    pub(crate) idempotency_key: &'a str,
    pub(crate) state: &'a S,
}

impl<'a, S> Effect<'a, S> {
    /// A UUID that is the same on every run of this consumer for this event. Pass it to the other
    /// system, so that it can tell a repeat.
    pub fn idempotency_key(&self) -> &'a str {
        self.idempotency_key
    }

    /// The application's [state](crate::ConsumerBuilder::state).
    pub fn state(&self) -> &'a S {
        self.state
    }
}

impl<S> fmt::Debug for Effect<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Effect")
            .field("idempotency_key", &self.idempotency_key)
            .finish_non_exhaustive()
    }
}
