//! Runs the built `esp` as a user would.

mod cluster;
mod help;
mod judge;
mod operate;
mod render;
mod run;
#[path = "../../../esp-catalog/tests/catalog/shop.rs"]
mod shop;
