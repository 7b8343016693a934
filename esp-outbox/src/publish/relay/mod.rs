//! The relay: from the outbox to the broker.
//!
//! Order rests on three rules. A subject is listed from its first pending row, never from a cursor.
//! A row is sent only when this relay has the acknowledgement of every row that was listed before
//! it in its subject. Rows are deleted in the order in which they were acknowledged. Relays that
//! overlap each keep all three, so the worst that they do is repeat a record. A row is known by its
//! id and its time together, so the rules also hold when the database goes back and reuses ids.
//!
//! `listing` finds rows, `page` reads their records and `settle` removes them. `window` and `state`
//! decide what comes next, and `pump` does it.

mod fitness;
#[macro_use]
mod floor;
mod heartbeat;
mod leases;
mod listing;
mod membership;
mod options;
mod pace;
mod page;
mod publishing;
mod pump;
mod reader;
mod settle;
mod state;
mod upkeep;
mod wakeups;
mod window;

pub use options::Relay;
