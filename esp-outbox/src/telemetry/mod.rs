//! What operators see: metrics, and health. `docs/observability.md` lists them.

mod backlog;
mod health;
pub(crate) mod names;
mod publishing;

pub(crate) use backlog::Backlog;
pub use health::Health;
pub(crate) use health::Trouble;
pub(crate) use publishing::Publishing;
