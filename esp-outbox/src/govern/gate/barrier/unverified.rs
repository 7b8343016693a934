//! Retractions and refusals that name a key or a schema which this replica does not have yet.
//!
//! A forgery looks the same, so they withdraw nothing. They are opened again in each pass, for a while.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use esp_core::__private::NextOffsets;
use esp_core::transport::{Position, Record};

const MOST: usize = 32;
const PATIENCE: Duration = Duration::from_secs(3600);

/// Oldest first.
#[derive(Default)]
pub(super) struct Unverified(VecDeque<(Position, Record, Instant)>);

impl Unverified {
    pub(super) fn add(&mut self, position: Position, record: Record) {
        if self.0.len() == MOST {
            self.0.pop_front();
        }
        self.0.push_back((position, record, Instant::now()));
    }

    pub(super) fn list(&self) -> Vec<(Position, Record)> {
        Vec::from_iter(self.0.iter().map(|it| (it.0, it.1.clone())))
    }

    pub(super) fn remove(&mut self, position: Position, record: &Record) {
        (self.0).retain(|it| (it.0, it.1.topic()) != (position, record.topic()));
    }

    pub(super) fn give_up_on_old(&mut self) {
        self.0.retain(|it| it.2.elapsed() < PATIENCE);
    }

    /// Moves `offsets` back to them, so that a process which starts from those reads them too.
    pub(super) fn hold_back(&self, mut offsets: NextOffsets) -> NextOffsets {
        for (position, record, _) in &self.0 {
            if let Some(next) = offsets.get_mut(&(record.topic().into(), position.partition())) {
                *next = position.offset().min(*next);
            }
        }
        offsets
    }
}
