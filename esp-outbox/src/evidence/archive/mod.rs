//! Institutional memory: events kept beyond their topics' retention, as evidence.
//!
//! A consumer fills the archive, with [`archive`](crate::ConsumerBuilder::archive) for each
//! product. An [`Archive`] seals its entries into a chain, verifies them, erases and holds them,
//! exports them, feeds a replay, and traces why an event happened.

mod acts;
mod anchor;
mod assembly;
mod chain;
mod entry;
mod erase;
#[cfg(feature = "avro-export")]
mod export;
mod handle;
mod history;
mod holds;
mod intake;
mod links;
pub(crate) mod people;
mod schemas;
mod store;
mod story;
mod trace;
mod verify;
mod window;

pub use assembly::{
    Assembled, ContextEvaluator, Intent, IntentBuilder, Lack, Missing, Need, Qualified,
};
pub use chain::Head;
pub use erase::Erasure;
pub use handle::Archive;
pub use holds::Hold;
pub use intake::Policy;
pub use links::Relation;
pub use story::{Content, Link, Step, Story, Target};
pub use trace::Trace;
pub use verify::{Damage, Finding, Verification};
