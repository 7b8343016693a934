//! One input of the merge, held to its order.

use std::cmp::Ordering;
use std::error::Error as StdError;

use esp_core::{Error, ErrorKind};
use futures_util::stream::{BoxStream, Fuse};
use futures_util::{Stream, StreamExt, TryStreamExt};

use super::State;
use crate::store::database::fault;

type Cause = Box<dyn StdError + Send + Sync>;

pub(super) struct Side<'a> {
    name: &'static str,
    states: Fuse<BoxStream<'a, Result<State, Error>>>,
    /// After [`fill`](Self::fill), `None` means that the stream has ended without an error.
    pub(super) head: Option<State>,
    last_subject: Option<String>,
    read: u64,
}

impl<'a> Side<'a> {
    pub(super) fn new<E: Into<Cause>>(
        name: &'static str,
        states: impl Stream<Item = Result<State, E>> + Send + 'a,
    ) -> Self {
        let states = states.map(|state| state.map_err(|error| unreadable(error.into())));
        Self {
            name,
            states: states.boxed().fuse(),
            head: None,
            last_subject: None,
            read: 0,
        }
    }

    /// Reads one state, unless one is waiting.
    pub(super) async fn fill(&mut self) -> Result<(), Error> {
        if self.head.is_some() {
            return Ok(());
        }
        let next = self.states.try_next().await;
        let next = next.map_err(|error| error.during(format!("cannot read the {}", self.name)))?;
        if let Some(state) = &next {
            self.read += 1;
            self.check_order(&state.subject)?;
            let last = self.last_subject.get_or_insert_default();
            last.clone_from(&state.subject);
        }
        self.head = next;
        Ok(())
    }

    fn check_order(&self, subject: &str) -> Result<(), Error> {
        let fault = match self.last_subject.as_deref().map(|last| subject.cmp(last)) {
            None | Some(Ordering::Greater) => return Ok(()),
            Some(Ordering::Equal) => "repeats a subject",
            Some(Ordering::Less) => "is out of order",
        };
        let message = format!(
            "state {} of the {} {fault}, so earlier findings may be false: give each subject once, \
             sorted by the bytes of its text, as `ORDER BY subject::text COLLATE \"C\"` does on \
             PostgreSQL and `ORDER BY CAST(subject AS TEXT) COLLATE BINARY` on SQLite",
            self.read, self.name
        );
        Err(Error::new(ErrorKind::Invalid, message))
    }
}

/// Keeps the kind of an esp or a database error, so that the caller can tell an outage.
fn unreadable(cause: Cause) -> Error {
    match cause.downcast::<Error>().map_err(|other| other.downcast()) {
        Ok(ours) => *ours,
        Err(Ok(database)) => fault(*database),
        Err(Err(other)) => Error::new(ErrorKind::Handler, "its stream failed").caused_by(other),
    }
}
