//! Catalogs in other forms: an AsyncAPI document, a static site, and Rust types for consumers.
//!
//! The same catalogs always give the same bytes. `docs/guides/catalog.md` and `docs/guides/codegen.md` are the
//! manuals.

mod asyncapi;
mod codegen;
mod scalar;
mod shape;
mod site;
mod text;

pub use asyncapi::asyncapi;
pub use codegen::{ForeignTopic, RustSource};
pub use site::write_site;

use esp_core::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
