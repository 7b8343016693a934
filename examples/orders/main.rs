//! An order goes from a business transaction, through Kafka, to exactly one invoice.
//!
//! Read `contracts.rs`, then `flow.rs`.

#![expect(
    clippy::duplicate_mod,
    reason = "the flow is compiled once for each database"
)]

mod contracts;

esp_examples::main!();
