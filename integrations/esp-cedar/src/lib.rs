//! Rules on proposals by [Cedar](https://www.cedarpolicy.com) policies, which are files that change with no deploy.
//!
//! [`Policies`] is an [`Evaluator`](esp_outbox::Evaluator) for a [`Ruler`](esp_outbox::Ruler). [`compare`] says what
//! another set would have ruled on past proposals.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/doctests.rs"));
//! # #[tokio::main] async fn main() -> Done {
//! # let (mut sandbox, outbox, deployment) = sandbox().await?;
//! # let (risk, folder) = (producer(&sandbox, "risk").await?, tempfile::tempdir()?);
//! # let file = folder.path().join("refunds.cedar");
//! std::fs::write(&file, r#"
//!     @id("large-refunds") @reason("Two officers decide above 500 euros.")
//!     @escalate("refund-officer") @quorum("2") @decide_within("8h")
//!     permit (principal, action, resource) when { context.action.cents > 50000 };
//! "#)?;
//! let policies = esp_cedar::Policies::<Refund>::load(file).await?;
//! let ruler: Ruler<RefundProposed, _> = Ruler::new::<RefundRuled>(&outbox, &risk, Access::default(), policies)?;
//! sandbox.add(&Consumer::builder("risk", &outbox, &deployment).assess(ruler).build()?);
//!
//! let rulings = sandbox.given([refund(7, 60_000)]).await?.events::<RefundRuled>()?;
//! assert_eq!(rulings[0].data().0.verdict(), Verdict::Escalate);
//! # Ok(()) }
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
