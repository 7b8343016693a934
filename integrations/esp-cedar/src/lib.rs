//! Rules on proposals by [Cedar](https://www.cedarpolicy.com) policies, which are files that change with no deploy.
//!
//! [`Policies`] is an [`Evaluator`](esp_outbox::Evaluator) for a [`Ruler`](esp_outbox::Ruler). [`compare`] says what
//! another set would have ruled on past proposals.
//!
//! ```cedar
//! @id("large-refunds")
//! @reason("Two officers decide above 500 euros.")
//! @escalate("refund-officer") @quorum("2") @decide_within("8h")
//! permit (principal, action, resource)
//! when { context.action.amount.greaterThan(decimal("500.00")) };
//! ```

// `shape` is a Rust type as Cedar sees it, from which `schema` makes the types and `request` the values.
// `files` reads the text, which `set` compiles with the `terms` in its annotations.

mod compare;
mod files;
mod policies;
mod request;
mod schema;
mod set;
mod shape;
mod terms;
mod watch;

pub use compare::{Comparison, Difference, compare};
pub use policies::{NoFacts, Policies};
pub use watch::Health;
