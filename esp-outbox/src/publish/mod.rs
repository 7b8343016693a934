//! Getting events out: the outbox, its parked rows and receipts, and the relay.

#[cfg(any(
    feature = "diesel-2",
    feature = "sea-orm-2",
    feature = "tokio-postgres-0-7"
))]
pub mod drivers;
pub(crate) mod outbox;
pub(crate) mod relay;
pub(crate) mod timers;
