//! What the fuzz targets share. See `CONTRIBUTING.md`.

#[path = "../../tests/suite/contexts.rs"]
pub mod contexts;
pub mod input;
pub mod mutation;
#[path = "../../tests/suite/peers/payments.rs"]
pub mod payments;
pub mod records;
pub mod repository;
