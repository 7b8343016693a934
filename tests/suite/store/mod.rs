//! The store suite. It is compiled for each database, against `super::backend`.

mod contract;
mod dead_letters;
mod foreign;
mod handlers;
mod inbox;
mod migrations;
mod outbox;
mod relay;
pub mod world;
