//! Whether a relay or a consumer is running, and whether it can do its work.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chrono::{DateTime, Utc};

/// A live view of a [relay](crate::Relay::health) or a [consumer](crate::Consumer::health), for
/// probes. It is cheap to clone and to ask, and displays as one line that holds no secret.
#[derive(Clone)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    has_started: bool,
    runs: usize,
    troubles: BTreeSet<Trouble>,
    recovered_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trouble {
    Database,
    Kafka,
    Positions,
    Recovering,
    Lookup,
    ReadingAhead,
    Paused,
    Erasures,
    OtherReplica,
}

/// Counts as a run until it is dropped, however that comes about.
pub(crate) struct Run(Health);

impl Health {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// False once it has stopped, for whatever reason. An outage leaves it true, because a restart
    /// would not help.
    pub fn is_live(&self) -> bool {
        let state = self.state();
        state.runs > 0 || !state.has_started
    }

    /// Whether it is running, and knows of nothing that keeps it from its work.
    pub fn is_ready(&self) -> bool {
        let state = self.state();
        // A deploy that waited for that replica would never stop the one that it waits for.
        state.runs > 0 && state.troubles.iter().all(|it| *it == Trouble::OtherReplica)
    }

    /// When it last found that the database, or a topic, had gone back in time.
    pub fn last_recovery(&self) -> Option<DateTime<Utc>> {
        self.state().recovered_at
    }

    pub(crate) fn note_recovery(&self) {
        self.state().recovered_at = Some(Utc::now());
    }

    /// It is not ready until the database has answered.
    pub(crate) fn start(&self) -> Run {
        let mut state = self.state();
        (state.has_started, state.runs) = (true, state.runs + 1);
        state.troubles.retain(|it| *it == Trouble::Kafka);
        state.troubles.insert(Trouble::Database);
        Run(self.clone())
    }

    pub(crate) fn set(&self, trouble: Trouble, is_so: bool) {
        match is_so {
            true => self.state().troubles.insert(trouble),
            false => self.state().troubles.remove(&trouble),
        };
    }

    /// Has the trouble until the guard is dropped.
    pub(crate) fn during(&self, trouble: Trouble) -> Troubled<'_> {
        self.set(trouble, true);
        Troubled(self, trouble)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Troubled<'a>(&'a Health, Trouble);

impl Drop for Troubled<'_> {
    fn drop(&mut self) {
        self.0.set(self.1, false);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.0.state().runs -= 1;
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state();
        f.write_str(
            match (state.has_started, state.runs, state.troubles.first()) {
                (false, ..) => "not started",
                (_, 0, _) => "stopped",
                (_, _, None) => "ready",
                (_, _, Some(Trouble::Database)) => "waiting for the database",
                (_, _, Some(Trouble::Kafka)) => "waiting for Kafka or for a topic",
                (_, _, Some(Trouble::Positions)) => {
                    "cannot store its positions: the database is down, is read-only or refuses its role"
                }
                (_, _, Some(Trouble::Recovering)) => {
                    "recovering what the database may have forgotten"
                }
                (_, _, Some(Trouble::OtherReplica)) => {
                    "waiting to leave a foreign record to a replica that has a handler for it"
                }
                (_, _, Some(Trouble::Lookup)) => "waiting for the schema registry or the keyring",
                (_, _, Some(Trouble::ReadingAhead)) => "executing nothing until it has read ahead for retractions and refusals",
                (_, _, Some(Trouble::Erasures)) => "cannot apply erasures: the key store is down, or their handler fails",
                (_, _, Some(Trouble::Paused)) => {
                    "paused until something that a handler needs is back"
                }
            },
        )?;
        match state.recovered_at {
            Some(time) => write!(f, "; it began a recovery at {}", time.format("%FT%TZ")),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Health({self})")
    }
}
