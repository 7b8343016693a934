//! Verification: each entry against its digests, and then the digests against the chain.
//!
//! It takes no lock, and is not misled by writers, erasers or sealers that work meanwhile.

mod chain;
mod entries;
mod orphans;
mod report;
mod stored;

pub use report::{Damage, Finding, Verification};
