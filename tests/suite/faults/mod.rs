//! Faults of the servers and processes around a relay and a consumer, staged on the whole stack.

mod consumer;
pub mod databases;
mod embedded;
mod pooler;
mod relay;
mod tap;
