pub mod bank;
pub mod batches;
mod catalog;
mod forgeries;
mod ledger;
mod mishaps;
mod outside;
mod repeats;
mod rulers;

use super::world;
