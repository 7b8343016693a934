//! The rows of one subject that the relay has in hand.

use std::collections::VecDeque;
use std::ops::Range;

use esp_core::transport::Record;

use super::load::Load;
use crate::publish::outbox::by_id::RowKey;

/// So that one subject's backlog leaves room for others.
const MOST_LISTED: usize = 1000;
/// The same for records in memory. It also bounds what a crash repeats.
const MOST_READ: usize = 100;

/// A run of pending rows that starts at the subject's first. Each goes through these stages, and
/// none overtakes another: listed, asked for, read, sent, done, and then deleted or parked.
#[derive(Default)]
pub(super) struct SubjectRows {
    /// Each row's key and size.
    rows: VecDeque<(RowKey, usize)>,
    /// How many of the first rows have got at least this far.
    asked: usize,
    sent: usize,
    done: usize,
    /// Those of the rows after the sent ones.
    records: VecDeque<Record>,
    /// The next row is not known to follow the last, so none is added until the subject is listed anew.
    closed: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Offer {
    Taken,
    AlreadyInHand,
    LeftOut,
}

impl SubjectRows {
    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    /// Takes a listing's next row of this subject. Once one is left out, so must the rest of that listing be.
    pub(super) fn offer(&mut self, key: RowKey, size: usize, may_grow: bool) -> Offer {
        if !self.ends_before(key) {
            let place = self.rows.binary_search_by_key(&key.id, |row| row.0.id);
            if place.is_ok_and(|place| self.rows[place].0 == key) {
                return Offer::AlreadyInHand;
            }
            // It was redriven, or the database went back, so what we have may not be complete.
            self.closed = true;
        }
        if self.closed || !may_grow || self.rows.len() >= MOST_LISTED {
            return Offer::LeftOut;
        }
        self.rows.push_back((key, size));
        Offer::Taken
    }

    fn ends_before(&self, key: RowKey) -> bool {
        self.rows.back().is_none_or(|(last, _)| last.id < key.id)
    }

    /// Takes a row that is only to be moved behind a parked one, unless it has rows to send.
    pub(super) fn hold(&mut self, key: RowKey, size: usize) -> Offer {
        let only_holds = self.is_empty() || (self.closed && self.done == self.rows.len());
        self.closed = true;
        if !only_holds || !self.ends_before(key) {
            return Offer::LeftOut;
        }
        self.rows.push_back((key, size));
        (self.asked, self.sent, self.done) = (self.rows.len(), self.rows.len(), self.rows.len());
        Offer::Taken
    }

    pub(super) fn wants_records(&self) -> bool {
        self.asked < self.rows.len().min(MOST_READ)
    }

    /// The key and size of the next row whose record should be read.
    pub(super) fn ask(&mut self) -> Option<(RowKey, usize)> {
        let row = *self.rows.get(self.asked).filter(|_| self.wants_records())?;
        self.asked += 1;
        Some(row)
    }

    /// Whether this is the row that it asked for first, of those that it has no record of.
    pub(super) fn awaits(&self, key: RowKey) -> bool {
        let next = self.sent + self.records.len();
        next < self.asked && self.rows.get(next).is_some_and(|row| row.0 == key)
    }

    /// Takes the record that it [awaits](Self::awaits).
    pub(super) fn receive(&mut self, record: Record) {
        self.records.push_back(record);
    }

    pub(super) fn can_send(&self) -> bool {
        self.sent == self.done && !self.records.is_empty()
    }

    /// The next row to send, unless one is in flight.
    pub(super) fn send(&mut self) -> Option<(RowKey, Record)> {
        let (key, _) = *self.rows.get(self.sent).filter(|_| self.can_send())?;
        self.sent += 1;
        Some((key, self.records.pop_front()?))
    }

    /// The row in flight has its answer, and is to be deleted or parked.
    pub(super) fn finish(&mut self) -> Load {
        let done = std::mem::replace(&mut self.done, self.sent);
        self.load_of(done..self.sent)
    }

    fn load_of(&self, places: Range<usize>) -> Load {
        let rows = places.filter_map(|place| self.rows.get(place));
        rows.map(|(_, size)| Load::of_row(*size)).sum()
    }

    /// The row in flight is as good as never sent.
    pub(super) fn unsend(&mut self) {
        self.sent = self.done;
        self.records.clear();
    }

    /// Lets go of the rows that it has no record of, or of all unsent ones. Returns how many, and
    /// the load of those that were asked for.
    pub(super) fn cut(&mut self, keep_records: bool) -> (usize, Load) {
        if !keep_records {
            self.records.clear();
        }
        let (kept, had) = (self.sent + self.records.len(), self.rows.len());
        let load = self.load_of(kept..self.asked);
        self.rows.truncate(kept);
        (self.asked, self.closed) = (kept, true);
        (had - self.rows.len(), load)
    }

    /// Forgets the first row, which has left the outbox, and returns its key.
    pub(super) fn settle(&mut self) -> Option<RowKey> {
        self.done = self.done.checked_sub(1)?;
        (self.asked, self.sent) = (self.asked - 1, self.sent - 1);
        self.rows.pop_front().map(|(key, _)| key)
    }
}
