mod approvals;
pub mod bank;
pub mod batches;
mod budgets;
mod catalog;
pub mod desk;
mod ends;
mod forgeries;
mod ledger;
mod mishaps;
mod outside;
mod proposer;
mod read_ahead;
mod repeats;
pub mod reservations;
mod rulers;
mod staleness;

use super::world;
