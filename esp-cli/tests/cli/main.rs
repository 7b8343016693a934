//! Runs the built `esp` as a user would.

// Tells clippy that the functions outside `#[test]` are test code too.
#![cfg(test)]

mod cluster;
mod help;
mod judge;
mod operate;
mod render;
mod run;
#[path = "../../../esp-catalog/tests/catalog/shop.rs"]
mod shop;
