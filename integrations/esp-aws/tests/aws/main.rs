//! esp on AWS: against moto, and a real broker that checks MSK's tokens. Every key is a dummy.

// Tells clippy that the functions outside `#[test]` are test code too.
#![cfg(test)]

mod fixtures;
mod glue;
mod kms;
mod master_key;
mod msk;
mod outages;
