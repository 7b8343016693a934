//! What an intent asks of one type of event.

use std::time::Duration;

use esp_core::Refusal;

/// How evidence falls short.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lack {
    /// There is no such event, or each was retracted or erased.
    Absent,
    /// The newest is too old.
    Stale,
    /// The newest is translated, or is derived with no grant for the purpose.
    NotAuthoritative,
    /// One of them, or a revision of it, is in the archive and is refused or was altered there.
    /// With `bad-data`, its rows were altered, or a revision has no link to its original.
    Unreadable(Refusal),
    /// One of them, or a revision, is a dead letter and has not reached the archive.
    HeldUp,
}

/// How many events of a type an [`Intent`](super::Intent) takes, and what the newest must be like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Need {
    is_required: bool,
    pub(super) most: usize,
    max_age: Option<Duration>,
    authoritative: bool,
}

impl Need {
    /// The newest event, without which the evidence is incomplete.
    pub const fn required() -> Self {
        Self {
            is_required: true,
            most: 1,
            max_age: None,
            authoritative: false,
        }
    }

    /// The newest event, if there is one. It is qualified, and never found wanting.
    pub const fn optional() -> Self {
        Self {
            is_required: false,
            ..Self::required()
        }
    }

    /// Takes up to this many of the newest, from 1 to 100.
    pub fn newest(mut self, count: usize) -> Self {
        self.most = count.clamp(1, 100);
        self
    }

    /// An event that occurred longer than this before the evidence's moment is stale.
    pub const fn fresh_for(mut self, max_age: Duration) -> Self {
        self.max_age = Some(max_age);
        self
    }

    /// The newest must be its owner's own word, or be derived under a grant for the intent's
    /// purpose. An older one that is does not take its place.
    pub const fn authoritative(mut self) -> Self {
        self.authoritative = true;
        self
    }

    pub(super) fn is_fresh(&self, age: Duration) -> bool {
        self.max_age.is_none_or(|max_age| age <= max_age)
    }

    /// Judges the newest event, given its age and whether it is authoritative.
    pub(super) fn lack(&self, newest: Option<(Duration, bool)>) -> Option<Lack> {
        match newest {
            _ if !self.is_required => None,
            None => Some(Lack::Absent),
            Some((age, _)) if !self.is_fresh(age) => Some(Lack::Stale),
            Some((_, false)) if self.authoritative => Some(Lack::NotAuthoritative),
            Some(_) => None,
        }
    }
}
