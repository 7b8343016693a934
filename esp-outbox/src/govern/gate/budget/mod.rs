//! Limits on what a gate executes within a window of time.

pub(super) mod accounts;
mod balance;
pub(super) mod rule;

pub use balance::Balance;
pub use rule::{Budget, Calendar};
