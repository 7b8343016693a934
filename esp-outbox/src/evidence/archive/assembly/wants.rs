//! What an intent asks for.

use std::any::{Any, TypeId};

use esp_core::__private::Opener;
use esp_core::{EventContract, Metadata};

use super::Need;
use crate::evidence::archive::Archive;
use crate::store::database::Database;

pub(super) struct IntentState<Db: Database> {
    pub(super) name: String,
    pub(super) archive: Archive<Db>,
    pub(super) opener: Opener,
    pub(super) purpose: Option<String>,
    pub(super) wants: Vec<Want>,
    /// By the opener's route.
    pub(super) views: Vec<View>,
}

/// A [`Need`] for one type of event.
pub(super) struct Want {
    pub(super) rust_type: TypeId,
    pub(super) contract: EventContract,
    pub(super) need: Need,
}

/// Sees into an opened event or revision: its envelope, and what it says, unless it retracts.
pub(super) type View = for<'a> fn(&'a dyn Any) -> Option<(&'a Metadata, Option<&'a dyn Any>)>;
