//! What one process has read ahead. No I/O happens here.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use esp_core::__private::{NextOffsets, Tail};
use esp_core::transport::{History, Position, Record};
use esp_core::{Error, ErrorKind};
use futures_util::stream::BoxStream;

use super::unverified::Unverified;
use crate::govern::gate::denial::{Denied, Withdrawal};
use crate::govern::gate::execution::About;

/// Reading stops for this many to be stored. As many stored ones are remembered, for the
/// transactions that began before they were.
const MOST_UNSTORED: usize = 1000;

#[derive(Default)]
pub(in crate::govern::gate) struct Barrier {
    memory: Mutex<Memory>,
    /// Empty until it is first needed, and after any failure.
    pub(super) reader: tokio::sync::Mutex<Option<Reader>>,
    /// Held while what was found is being stored.
    pub(super) storing: tokio::sync::Mutex<()>,
}

pub(in crate::govern::gate) struct Source {
    pub(in crate::govern::gate) log: Arc<dyn History>,
    pub(in crate::govern::gate) topics: Vec<String>,
}

pub(super) struct Reader {
    pub(super) source: Arc<Source>,
    pub(super) tail: Option<Box<dyn Tail>>,
    /// The one that was interrupted to store what it had found.
    pub(super) pass: Option<Pass>,
}

/// One reading of all that was in the log when it `began`.
pub(super) struct Pass {
    pub(super) began: Instant,
    pub(super) records: BoxStream<'static, Result<(Position, Record), Error>>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub(super) source: Option<Arc<Source>>,
    /// The start of the database from whose offsets it began.
    pub(super) server_start: Option<i64>,
    /// When the last finished pass began.
    pub(super) whole_at: Option<Instant>,
    pub(super) offsets: NextOffsets,
    pub(super) stored_at: Option<Instant>,
    pub(super) unverified: Unverified,
    /// The latest of all that it has found, of which it has `forgotten` the first so many.
    pub(super) found: VecDeque<Withdrawal>,
    forgotten: usize,
    stored: usize,
}

/// What a transaction that begins now will find in the database.
#[derive(Clone, Copy)]
pub(in crate::govern::gate) struct View {
    stored: usize,
    server_start: Option<i64>,
}

impl Barrier {
    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(in crate::govern::gate) fn source(&self) -> Option<Arc<Source>> {
        self.memory().source.clone()
    }

    pub(in crate::govern::gate) fn set_source(&self, source: Source) {
        let mut memory = self.memory();
        (memory.source, memory.whole_at) = (Some(Arc::new(source)), None);
    }

    /// Gives `None` for a gate that has no log.
    pub(in crate::govern::gate) fn view(&self) -> Option<View> {
        let memory = self.memory();
        memory.source.is_some().then_some(View {
            stored: memory.stored,
            server_start: memory.server_start,
        })
    }

    /// Whether the database that started thus has what `view` says. If not, the next pass starts from
    /// that one's offsets.
    pub(in crate::govern::gate) fn holds_under(&self, view: View, server_start: i64) -> bool {
        let holds = view.server_start == Some(server_start);
        let mut memory = self.memory();
        if !holds && memory.server_start == view.server_start {
            (memory.server_start, memory.whole_at) = (None, None);
        }
        holds
    }
}

impl Memory {
    pub(super) fn is_younger_than(&self, age: Duration) -> bool {
        self.server_start.is_some() && self.whole_at.is_some_and(|at| at.elapsed() < age)
    }

    pub(super) fn start_over(&mut self, server_start: i64, offsets: NextOffsets) {
        self.forgotten += std::mem::take(&mut self.found).len();
        (self.stored, self.offsets) = (self.forgotten, offsets);
        self.unverified = Unverified::default();
        (self.server_start, self.whole_at) = (Some(server_start), None);
    }

    /// With `None`, the record cannot be verified yet.
    pub(super) fn note(
        &mut self,
        record: Record,
        position: Position,
        found: Option<Vec<Withdrawal>>,
    ) {
        (self.offsets).insert(
            (record.topic().into(), position.partition()),
            position.offset() + 1,
        );
        match found {
            Some(found) => self.found.extend(found),
            None => self.unverified.add(position, record),
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.forgotten + self.found.len() - self.stored < MOST_UNSTORED
    }

    /// With what to tell [`note_stored`](Self::note_stored).
    pub(super) fn unstored(&self) -> (Vec<Withdrawal>, View) {
        let unstored = self
            .found
            .range(self.stored - self.forgotten..)
            .cloned()
            .collect();
        (
            unstored,
            View {
                stored: self.forgotten + self.found.len(),
                server_start: self.server_start,
            },
        )
    }

    pub(super) fn note_stored(&mut self, view: View) {
        if view.server_start == self.server_start {
            (self.stored, self.stored_at) = (self.stored.max(view.stored), Some(Instant::now()));
            let surplus = (self.stored - self.forgotten).saturating_sub(MOST_UNSTORED);
            self.forgotten += self.found.drain(..surplus).len();
        }
    }

    /// Looks among what `view` lacks.
    pub(super) fn find(&self, view: View, about: &About) -> Result<Option<Denied>, Error> {
        let first = view
            .stored
            .checked_sub(self.forgotten)
            .filter(|_| view.server_start == self.server_start);
        let mut unseen = self
            .found
            .iter()
            .skip(first.ok_or_else(overtaken)?)
            .peekable();
        let key = unseen
            .peek()
            .and(about.business_key.as_deref())
            .map(Withdrawal::key);
        let withdraws = |it: &&Withdrawal| {
            [&about.proposal, &key]
                .into_iter()
                .flatten()
                .any(|own| *own == it.of)
        };
        Ok(unseen.find(withdraws).map(Withdrawal::denied))
    }
}

pub(super) fn overtaken() -> Error {
    Error::new(
        ErrorKind::Conflict,
        "too much was withdrawn while it was being checked",
    )
}
