//! The catalog's tests, in one binary.

mod cluster;
mod export;
mod judge;
mod render;
mod shop;
