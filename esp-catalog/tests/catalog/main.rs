//! The catalog's tests, in one binary.

// Tells clippy that the functions outside `#[test]` are test code too.
#![cfg(test)]

mod cluster;
mod export;
mod judge;
mod render;
mod shop;
