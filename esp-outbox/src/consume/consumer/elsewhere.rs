//! What was last read of the other replicas' handlers.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The types that have a handler in another replica, and none in this one.
#[derive(Default)]
pub(super) struct HandledElsewhere(Mutex<Option<Reading>>);

#[derive(Clone)]
pub(super) struct Reading {
    pub(super) types: Arc<BTreeSet<String>>,
    pub(super) began: Instant,
    pub(super) server_start: i64,
    /// Until then nothing is dropped from `types`, for a restored database may lack their rows.
    pub(super) doubted_until: Instant,
}

impl HandledElsewhere {
    pub(super) fn reading(&self) -> MutexGuard<'_, Option<Reading>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The database's start when they were last read.
    pub(super) fn server_start(&self) -> Option<i64> {
        self.reading().as_ref().map(|it| it.server_start)
    }

    /// As last read, about a second ago at most.
    pub(super) fn types(&self) -> Arc<BTreeSet<String>> {
        let reading = self.reading();
        reading
            .as_ref()
            .map(|it| Arc::clone(&it.types))
            .unwrap_or_default()
    }
}
