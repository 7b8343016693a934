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
mod history;
mod holds;
mod intake;
mod links;
mod schemas;
mod store;
mod story;
mod trace;
mod verify;
mod window;

use std::fmt;

use esp_core::registry::SchemaRegistry;
use sqlx::Pool;

pub use assembly::{
    Assembled, ContextEvaluator, Intent, IntentBuilder, Lack, Missing, Need, Qualified,
};
pub use chain::Head;
pub use erase::Erasure;
pub use holds::Hold;
pub use intake::Policy;
pub use links::Relation;
pub use story::{Content, Link, Step, Story, Target};
pub use trace::Trace;
pub use verify::{Damage, Finding, Verification};

use crate::publish::outbox::Outbox;
use crate::store::database::Database;

/// A handle on the archive in a service's database. It is cheap to clone.
pub struct Archive<Db: Database> {
    pool: Pool<Db>,
}

impl<Db: Database> Archive<Db> {
    /// The archive in the database of `outbox`.
    pub fn new(outbox: &Outbox<Db>) -> Self {
        Self {
            pool: outbox.pool().clone(),
        }
    }

    /// The schemas of the archived events, as a registry that takes no new ones. A
    /// [`Deployment`](esp_core::Deployment) with it reads the archive when the real one is gone.
    pub fn schemas(&self) -> impl SchemaRegistry + use<Db> {
        schemas::Schemas(self.clone())
    }
}

impl<Db: Database> Clone for Archive<Db> {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
        }
    }
}

impl<Db: Database> fmt::Debug for Archive<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive")
            .field("database", &Db::NAME)
            .finish_non_exhaustive()
    }
}
