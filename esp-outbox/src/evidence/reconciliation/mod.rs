//! Comparing an authority with a copy of it, subject by subject.
//!
//! [`reconcile`] merges two streams of [`State`]s that are sorted by subject, and gives each
//! [`Finding`] as it comes. A table is such a stream with an `ORDER BY`. A topic becomes one
//! through [`LatestStates`].
//!
//! ```
//! use std::time::Duration;
//!
//! use esp_core::Error;
//! use esp_outbox::reconciliation::{Difference, State, reconcile};
//! use futures_util::stream;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Error> {
//! let authority = [State::new("a", 100), State::new("b", 250)].map(Ok::<_, Error>);
//! let copy = [State::new("a", 100)].map(Ok::<_, Error>);
//!
//! let grace = Duration::from_secs(60);
//! let mut findings = reconcile(stream::iter(authority), stream::iter(copy), grace);
//! while let Some(finding) = findings.next().await? {
//!     assert_eq!((&*finding.subject, finding.difference), ("b", Difference::Missing));
//! }
//! let summary = findings.summary().await?;
//! assert_eq!((summary.agreed, summary.drift()), (1, 1));
//! # Ok(())
//! # }
//! ```

mod comparable;
mod decide;
mod finding;
mod latest;
mod merge;
mod side;
mod state;
#[cfg(test)]
mod tests;

pub use comparable::Comparable;
pub use finding::{Difference, Finding, Summary};
pub use latest::LatestStates;
pub use merge::{Reconciliation, reconcile};
pub use state::State;
