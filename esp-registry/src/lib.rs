//! A client for schema registries that speak Confluent's API.
//!
//! Services get it through `esp-kafka`, which re-exports both types.
//!
//! ```
//! use esp_registry::{Registry, SubjectStrategy};
//!
//! let registry = Registry::new("http://localhost:8081")?
//!     .basic_auth("billing", "secret")
//!     .subject_strategy(SubjectStrategy::TopicRecordName);
//! # Ok::<(), esp_core::Error>(())
//! ```

mod api;
mod cache;
mod connection;
mod credentials;
mod failure;
mod fetch;
mod register;
mod registry;
mod subject;

#[doc(hidden)]
pub use register::Standing;
pub use registry::Registry;
pub use subject::SubjectStrategy;
