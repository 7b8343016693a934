//! `esp provision` and `esp audit`.
#![allow(clippy::unwrap_used, clippy::panic)]

mod audit;
#[cfg(feature = "tls")]
mod authorizer;
mod offline;
mod provision;
mod site;
