//! The handle through which a gate is used.

use std::fmt;
use std::sync::Arc;

use esp_core::Action;

use super::GateState;
use crate::store::database::Database;

/// Executes action `A` at most once for each business key, and only on an admissible ruling.
///
/// Give it to [`ConsumerBuilder::execute`](crate::ConsumerBuilder::execute), or call
/// [`submit`](Self::submit) from a request handler, or both. It is cheap to clone.
pub struct Gate<A: Action, Db: Database> {
    pub(super) shared: Arc<GateState<A, Db>>,
}

impl<A: Action, Db: Database> Clone for Gate<A, Db> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
        }
    }
}

impl<A: Action, Db: Database> fmt::Debug for Gate<A, Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("action", &A::CONTRACT.name())
            .finish_non_exhaustive()
    }
}
