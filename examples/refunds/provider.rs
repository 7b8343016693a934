//! A card provider that can be down, can lose an answer, and replays what it said under a key before.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Clone, Default)]
pub(crate) struct Provider(Arc<Mutex<Books>>);

#[derive(Default)]
pub(crate) struct Books {
    pub(crate) is_down: bool,
    pub(crate) loses_next_answer: bool,
    pub(crate) euros_paid: i64,
    /// Whether it paid, by idempotency key.
    pub(crate) answers: HashMap<String, bool>,
}

pub(crate) enum Reply {
    Paid,
    Declined,
    ConnectionRefused,
    TimedOut,
}

impl Provider {
    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn refund(&self, idempotency_key: &str, euros: i64) -> Reply {
        let books = &mut *self.books();
        if books.is_down {
            return Reply::ConnectionRefused;
        }
        let is_paid = *books
            .answers
            .entry(idempotency_key.into())
            .or_insert_with(|| {
                let is_paid = euros != 666;
                books.euros_paid += if is_paid { euros } else { 0 };
                is_paid
            });
        match (std::mem::take(&mut books.loses_next_answer), is_paid) {
            (true, _) => Reply::TimedOut,
            (_, true) => Reply::Paid,
            (_, false) => Reply::Declined,
        }
    }
}
