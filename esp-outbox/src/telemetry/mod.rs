//! What operators see: metrics, and health. `docs/operations/observability.md` lists them.

mod health;
pub(crate) mod names;

pub use health::Health;
pub(crate) use health::Trouble;
