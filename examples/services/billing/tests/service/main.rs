//! Tests of the billing service, alone and with the orders service.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod contracts;
#[cfg(unix)]
mod end_to_end;
#[cfg(unix)]
mod process;
mod settings;
