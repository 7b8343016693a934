//! The keys that a transaction's events will want, so that the first miss can fetch them all at once.

use std::cell::Cell;
use std::collections::BTreeSet;

use bytes::Bytes;
use esp_core::__private::avro::__private::Ciphertext;

const MOST_KEYS: usize = 500;

tokio::task_local! {
    static UPCOMING: Cell<Vec<Bytes>>;
}

/// Runs the handlers of the records that have these values.
pub(crate) fn with_upcoming<F: Future>(
    values: Vec<Bytes>,
    handlers: F,
) -> impl Future<Output = F::Output> {
    UPCOMING.scope(values.into(), handlers)
}

/// Gives them once. It is only a hint, so text that merely looks like a ciphertext does no harm.
pub(super) fn take_key_ids() -> BTreeSet<String> {
    let values = UPCOMING.try_with(Cell::take).unwrap_or_default();
    let ids = values.iter().flat_map(|value| {
        memchr::memmem::find_iter(value, Ciphertext::PREFIX)
            .filter_map(|at| Ciphertext::key_id_at(&value[at..]))
    });
    ids.take(MOST_KEYS).map(Into::into).collect()
}
