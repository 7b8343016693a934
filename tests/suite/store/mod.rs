//! The store suite. It is compiled for each database, against `super::backend`.

mod access;
mod archive;
mod batches;
mod context;
mod contract;
mod dead_letters;
mod derived;
mod epochs;
mod evolution;
mod foreign;
mod formation;
pub mod gate;
mod handlers;
mod housekeeping;
mod inbox;
mod leases;
mod migrations;
mod outbox;
mod reconciliation;
mod relay;
mod replay;
mod replay_consequences;
mod revisions;
mod sequences;
pub mod signatures;
mod timers;
pub mod world;
