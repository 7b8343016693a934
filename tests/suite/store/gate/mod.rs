mod bank;
mod forgeries;
mod ledger;
mod outside;
mod repeats;
mod rulers;

use super::world;
