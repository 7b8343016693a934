//! Plans, locks and wake-ups, which only PostgreSQL has.

mod abandoned;
mod floor;
mod gate;
mod key_store;
mod locks;
mod statistics;
mod wakeups;
