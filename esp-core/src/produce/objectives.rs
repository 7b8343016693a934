//! The `max_lag` of each topic that this process publishes to. A relay sees only rows, and finds it here.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

/// It is process-wide, as the metrics that it serves are.
static MAX_LAGS: RwLock<BTreeMap<Arc<str>, Duration>> = RwLock::new(BTreeMap::new());

pub(super) fn declare(topic: &Arc<str>, max_lag: Duration) {
    let mut all = MAX_LAGS.write().unwrap_or_else(PoisonError::into_inner);
    all.insert(Arc::clone(topic), max_lag);
}

/// Looks at them, by the topics' names on the cluster.
pub fn with_max_lags<T>(look: impl FnOnce(&BTreeMap<Arc<str>, Duration>) -> T) -> T {
    look(&MAX_LAGS.read().unwrap_or_else(PoisonError::into_inner))
}
