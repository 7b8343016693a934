//! Getting events out: the outbox, its parked rows and receipts, and the relay.

pub(crate) mod outbox;
pub(crate) mod relay;
pub(crate) mod timers;
