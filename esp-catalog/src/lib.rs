//! Event products as governed contracts.
//!
//! A [`Catalog`] says what one service publishes and consumes. It is made from the service's own
//! builders and committed as JSON, and the `esp` command takes it from there.
//!
//! ```
//! use esp_catalog::Catalog;
//! use esp_core::{Actor, Context, Deployment, Event, Producer, Product};
//!
//! #[derive(Context)]
//! #[context(name = "order-management", team = "Orders", contact = "orders@example.com")]
//! struct OrderManagement;
//!
//! /// Every accepted step in an order's life.
//! #[derive(Product)]
//! #[product(owner = OrderManagement, topic = "orders.lifecycle", ordered_by = "order")]
//! #[product(retention = "30d", classification = internal)]
//! struct OrderLifecycle;
//!
//! /// The customer confirmed the order and we accepted it.
//! #[derive(Event)]
//! #[event(product = OrderLifecycle, class = StateChange)]
//! #[event(name = "com.acme.order.placed", version = "1.0")]
//! struct OrderPlaced {
//!     #[event(subject)]
//!     order_id: u64,
//! }
//!
//! let producer = Producer::<OrderManagement>::builder(&Deployment::new(), Actor::service("orders"))
//!     .publishes::<OrderPlaced>();
//! let catalog = Catalog::of::<OrderManagement>("orders", &[&producer])?;
//! assert!(catalog.to_json().contains("com.acme.order.placed"));
//! # Ok::<(), esp_core::Error>(())
//! ```

mod committed;
mod estate;
mod export;
mod file;
mod finding;
mod model;

pub use model::Catalog;

// The rest is for the `esp` command, and may change in any release.
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod judge;
#[doc(hidden)]
pub mod render;

#[doc(hidden)]
pub use finding::{Finding, Severity};
