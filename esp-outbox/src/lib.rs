//! What esp keeps in a service's own database: the outbox and its relay, and the consumer's inbox.
//!
//! Turn on the feature `postgres` or `sqlite`, and [`migrate`]. An [`Outbox`] enqueues events in
//! your transactions, and its [`Relay`] publishes them. A [`Consumer`] runs [`Handler`]s so that
//! each event changes the database once. A [`Ruler`] rules on proposals, and a [`gate`] executes
//! what it admits.
//!
//! The features `diesel-2`, `diesel-async-0-10`, `sea-orm-2` and `tokio-postgres-0-7` let it enqueue in a transaction
//! of that driver.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
//! # #[tokio::main] async fn main() -> Done {
//! # let (mut sandbox, outbox, deployment) = sandbox().await?;
//! # let shop = producer(&sandbox, "shop").await?;
//! let mut tx = outbox.pool().begin().await?;
//! // The business rows are written through `tx` too.
//! outbox.enqueue(&mut tx, shop.event(OrderPlaced { order_id: 7, cents: 4990 })).await?;
//! tx.commit().await?;
//!
//! sandbox.add(&Consumer::builder("invoicing", &outbox, &deployment).project(invoice).build()?);
//! sandbox.settle().await?; // In place of a relay and Kafka.
//! assert_eq!(invoices(&outbox).await?, [4990]);
//! # Ok(()) }
//! ```

// With no database chosen, nothing implements the seam.
#![cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code))]

mod backoff;
mod consume;
mod evidence;
mod govern;
mod keys;
mod operate;
mod publish;
mod store;
mod task;
mod telemetry;

pub use consume::consumer::{
    Consumer, ConsumerBuilder, Counts, OnGap, Replay, ReplayProgress, Replayed, Simulated,
    Simulation, WouldHave,
};
pub use consume::dead_letters::DeadLetter;
pub use consume::dead_letters::causes::{DeadLetterFilter, DeadLetterGroup, FoundDeadLetter};
pub use consume::handler::{
    Assessment, Effect, Handler, HandlerError, Projection, Reaction, Translation,
};
pub use consume::key_files::KeyFiles;
pub use consume::positions::StoredPosition;
pub use evidence::{archive, reconciliation};
pub use govern::ruler::approvals::Approver;
pub use govern::ruler::escalations::Escalation;
pub use govern::ruler::{Evaluator, Ruler};
pub use govern::{gate, proposer};
pub use operate::interventions::Intervention;
pub use operate::personal;
pub use operate::remedies::Stuck;
pub use operate::status::{Paused, Status, Tally};
#[cfg(any(
    feature = "diesel-2",
    feature = "sea-orm-2",
    feature = "tokio-postgres-0-7"
))]
pub use publish::drivers;
pub use publish::outbox::Outbox;
pub use publish::outbox::parked::{Parked, ParkedFilter, ParkedGroup};
pub use publish::outbox::receipts::Receipt;
pub use publish::relay::Relay;
pub use publish::timers::events::Timer;
pub use publish::timers::firing::SetsTimers;
#[doc(hidden)]
pub use publish::timers::firing::TimerJobs;
pub use store::database::Database;
pub use store::intervention::{Authorisation, Remedy};
pub use store::migrations::{Migration, migrate, migrations};
pub use store::page::Page;
pub use store::recoveries::Recovery;
pub use telemetry::Health;
