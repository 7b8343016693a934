//! The judging half of the fault harness: what happened in a run, and whether it broke a promise.
//! It also has the proxy, which the test suite shares.

pub mod checks;
pub mod chronicle;
pub mod history;
pub mod proxy;
