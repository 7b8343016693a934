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
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
/// # #[tokio::main] async fn main() -> Done {
/// # let (mut sandbox, outbox, deployment) = sandbox().await?;
/// # let shop = producer(&sandbox, "shop").await?;
/// # admit_all(&mut sandbox).await?;
/// let gate = Gate::builder::<RefundSettled>(&outbox, &shop)
///     .proposals::<RefundProposed>()
///     .rulings::<RefundRuled>(["risk"])
///     .recheck(async |_: &Refund, _: Check<'_, Refund, Sqlite>| Ok(()))
///     .in_database(async |permit: Permit<'_, Refund, Sqlite>| pay(permit).await)?;
/// sandbox.add(&Consumer::builder("refunds", &outbox, &deployment).execute(gate).build()?);
///
/// // Both are admitted, but they have one business key.
/// let outcomes = sandbox.given([refund(7, 500), refund(7, 500)]).await?.events::<RefundSettled>()?;
/// assert_eq!(outcomes.len(), 1);
/// assert_eq!(outcomes[0].data().0.status().to_string(), "COMMITTED");
/// # Ok(()) }
/// ```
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
