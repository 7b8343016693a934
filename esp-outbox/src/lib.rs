//! What esp keeps in a service's own database: the outbox and its relay, and the consumer's inbox.
//!
//! Turn on the feature `postgres` or `sqlite`, and [`migrate`]. An [`Outbox`] enqueues events in
//! your transactions, and its [`Relay`] publishes them. A [`Consumer`] runs [`Handler`]s so that
//! each event changes the database once. A [`Ruler`] rules on proposals, and a [`gate`] executes
//! what it admits.

// With no database chosen, nothing implements the seam.
#![cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code))]

pub mod archive;
mod backoff;
mod consumer;
mod database;
mod dead_letters;
pub mod gate;
mod handler;
mod intervention;
mod key_files;
mod migrations;
mod outbox;
mod patience;
mod positions;
pub mod reconciliation;
mod recoveries;
mod relay;
mod ruler;
mod status;
mod telemetry;

pub use consumer::{
    Consumer, ConsumerBuilder, Counts, OnGap, Replay, ReplayProgress, Replayed, Simulated,
    Simulation, WouldHave,
};
pub use database::Database;
pub use dead_letters::DeadLetter;
pub use handler::{Assessment, Effect, Handler, HandlerError, Projection, Reaction, Translation};
pub use intervention::{Authorisation, Intervention, Page};
pub use key_files::KeyFiles;
pub use migrations::{Migration, migrate, migrations};
pub use outbox::Outbox;
pub use outbox::parked::Parked;
pub use outbox::receipts::Receipt;
pub use positions::StoredPosition;
pub use recoveries::Recovery;
pub use relay::Relay;
pub use ruler::{Escalation, Evaluator, Ruler};
pub use status::{Paused, Status, Tally};
pub use telemetry::Health;
