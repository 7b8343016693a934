//! The derives that declare a contract: `Context`, `Product`, `Event` and `Action`.
//!
//! Each reports its first mistake only, and then still implements its trait with stand-ins, so
//! that the places which use the type add no errors of their own.

pub(crate) mod action;
pub(crate) mod context;
pub(crate) mod event;
mod keys;
mod names;
pub(crate) mod product;
mod provenance;
mod subject;
mod terms;
