//! The dead letters that a consumer has read and not finished.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use esp_core::__private::{is_compressed, size_when_read};
use esp_core::transport::Record;

/// No more is read while this many rows, or this many bytes of them, are in hand.
const MAX_ROWS: usize = 2000;
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
struct InHand {
    ids: HashSet<i64>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub(super) struct Hand(Arc<Mutex<InHand>>);

impl Hand {
    fn lock(&self) -> MutexGuard<'_, InHand> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The ids in hand, if there is room for more.
    pub(super) fn room(&self) -> Option<Vec<i64>> {
        let hand = self.lock();
        (hand.ids.len() < MAX_ROWS && hand.bytes < MAX_BYTES)
            .then(|| hand.ids.iter().copied().collect())
    }

    pub(super) fn take(&self, id: i64, bytes: usize, is_followed: bool) -> Holding {
        let mut hand = self.lock();
        hand.ids.insert(id);
        hand.bytes += bytes;
        Holding {
            hand: self.clone(),
            id,
            bytes,
            is_followed,
        }
    }
}

/// Counts a dead letter as in hand, until it is dropped.
pub(super) struct Holding {
    hand: Hand,
    id: i64,
    bytes: usize,
    /// Whether the next row of its subject is in hand too.
    pub(super) is_followed: bool,
}

impl Drop for Holding {
    fn drop(&mut self) {
        let mut hand = self.hand.lock();
        hand.ids.remove(&self.id);
        hand.bytes -= self.bytes;
    }
}

/// What a record counts for against a bound on memory.
pub(super) async fn weigh(record: &Record) -> usize {
    if !is_compressed(record) {
        return record.size();
    }
    let copy = record.clone();
    let weighed = tokio::task::spawn_blocking(move || size_when_read(&copy)).await;
    weighed.unwrap_or(record.size())
}
