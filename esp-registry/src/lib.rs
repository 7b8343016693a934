//! A client for schema registries that speak Confluent's API.
//!
//! Services get it through `esp-kafka`, which re-exports both types.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
//! # #[tokio::main] async fn main() -> Done {
//! # let server = esp_testkit::TestRegistry::start().await?;
//! # let url = server.url();
//! use esp_registry::Registry;
//!
//! let deployment = Deployment::new().registry(Registry::new(url)?.basic_auth("shop", "secret"));
//! // A producer registers its schemas as it starts.
//! Producer::<Shop>::builder(&deployment, Actor::service("shop")).publishes::<OrderPlaced>().start().await?;
//! assert!(server.subjects()[0].starts_with("shop.orders"));
//! # Ok(()) }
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
