//! Whom to erase.

use std::collections::BTreeSet;

use esp_core::__private::{check_text, is_topic_name};
use esp_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::keys::store::check_person;

const MOST_NAMES: usize = 100;

/// A person to erase, and the subjects under which a service holds their data unencrypted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ErasureRequest {
    pub(super) person: String,
    pub(super) scope: Scope,
    pub(super) needs_a_key: bool,
}

/// It is stored as JSON, in the service's database and in the key store.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Scope {
    /// The name in `esp_identity`. The same subject may be somebody else's in another database.
    pub(super) database: String,
    /// Without a key store, the person's id may be only a label, and somebody else's there.
    pub(super) erases_key: bool,
    pub(super) subjects: BTreeSet<String>,
    pub(super) topics: BTreeSet<String>,
}

impl ErasureRequest {
    /// The person with this id, as events name them.
    pub fn of(person: impl Into<String>) -> Self {
        Self::within(person.into(), Scope::default())
    }

    pub(super) fn within(person: String, scope: Scope) -> Self {
        Self {
            person,
            scope,
            needs_a_key: false,
        }
    }

    /// Refuses a person who never had a key. Use it for an id that somebody typed, because an id that has been
    /// erased can never get a key. It has no effect without a key store.
    pub fn only_if_known(mut self) -> Self {
        self.needs_a_key = true;
        self
    }

    /// Also removes what esp's tables hold of the events that have this subject. That discards the subject's dead
    /// letters and parked events, cancels its timers and dismisses its proposals that wait.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.scope.subjects.insert(subject.into());
        self
    }

    /// Looks for the subjects only on the topics that are named so. Use it if a subject such as `42` can be
    /// somebody else's on another topic.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.scope.topics.insert(topic.into());
        self
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let invalid = |why| Error::new(ErrorKind::Invalid, why);
        let Scope {
            subjects, topics, ..
        } = &self.scope;
        check_person(&self.person)?;
        if subjects.len().max(topics.len()) > MOST_NAMES {
            return Err(invalid(format!(
                "one erasure takes at most {MOST_NAMES} subjects and as many topics"
            )));
        }
        if let Some(topic) = topics.iter().find(|it| !is_topic_name(it)) {
            return Err(invalid(format!("{topic:?} is not a topic's name")));
        }
        subjects
            .iter()
            .try_for_each(|it| check_text("subject", it).map_err(invalid))
    }
}

impl Scope {
    pub(super) fn covers_topic(&self, topic: &str) -> bool {
        self.topics.is_empty() || self.topics.contains(topic)
    }

    pub(super) fn to_json(&self) -> Result<String, Error> {
        serde_json::to_string(self).map_err(unusable)
    }

    pub(super) fn from_json(json: &str) -> Result<Self, Error> {
        serde_json::from_str(json).map_err(unusable)
    }
}

fn unusable(cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Database, "a stored erasure is damaged").caused_by(cause)
}
