//! `esp provision` and `esp audit`.

mod audit;
#[cfg(feature = "tls")]
mod authorizer;
mod offline;
mod provision;
mod site;
