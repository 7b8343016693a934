//! The judging half of the fault harness: what happened in a run, and whether it broke a promise.

pub mod checks;
pub mod chronicle;
pub mod history;
