//! An AI agent proposes credits. Only those that are ruled admissible are paid, and each only once.
//!
//! Read `contracts.rs`, `keys.rs`, the two services in `flow/`, and then the story in `flow.rs`.

#![expect(
    clippy::duplicate_mod,
    reason = "the flow is compiled once for each database"
)]

mod contracts;
mod keys;
mod provider;

esp_examples::main!();
