//! A bank splits its shared `customer-updates` topic into streams that have owners, so that an old
//! profile update can no longer undo a customer's withdrawal of consent.
//!
//! Read `contracts.rs`, the services in `flow/`, and then the story in `flow.rs`.

#![expect(
    clippy::duplicate_mod,
    reason = "the flow is compiled once for each database"
)]

mod contracts;

esp_examples::main!();
