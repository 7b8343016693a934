//! What a proposer is given, and what it gives back.

use std::fmt;

use chrono::{DateTime, Utc};
use esp_core::{Actor, End};

use crate::govern::gate::ExecutionState;

/// Who asks for an action. A proposal is shown only to the same actor, acting for the same person.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    pub(super) actor: Actor,
    pub(super) person: Option<Actor>,
}

impl Caller {
    /// An `actor` whom you have authenticated, and the person for whom it acts, if any.
    pub fn new(actor: Actor, on_behalf_of: Option<Actor>) -> Self {
        Self {
            actor,
            person: on_behalf_of,
        }
    }

    /// The proposals' actor.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    pub(super) fn as_stored(&self) -> [String; 2] {
        [
            self.actor.to_string(),
            self.person
                .as_ref()
                .map(Actor::to_string)
                .unwrap_or_default(),
        ]
    }
}

/// What a caller asks a [`Proposer`](super::Proposer) to propose.
#[derive(Clone)]
#[must_use]
pub struct ProposalRequest<A> {
    pub(super) action: A,
    pub(super) rationale: String,
    pub(super) replaces: Option<String>,
}

impl<A> ProposalRequest<A> {
    /// Asks for `action`, and says why.
    pub fn new(action: A, rationale: impl Into<String>) -> Self {
        Self {
            action,
            rationale: rationale.into(),
            replaces: None,
        }
    }

    /// Asks for another try, in place of the caller's proposal with this id. It counts only if that is their latest
    /// under the business key, and has ended without being executed.
    pub fn replaces(mut self, id: impl Into<String>) -> Self {
        self.replaces = Some(id.into());
        self
    }
}

// The action may have sensitive fields, and the rationale may quote them.
impl<A> fmt::Debug for ProposalRequest<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProposalRequest")
            .field("replaces", &self.replaces)
            .finish_non_exhaustive()
    }
}

/// How far a proposal has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is with the ruler or the gate.
    Pending,
    /// It waits for people.
    Escalated,
    /// The ruler waits for something that it needs to know.
    LacksInformation,
    /// The gate has published its end.
    Ended(End),
}

impl State {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Escalated => "escalated",
            Self::LacksInformation => "lacks-information",
            Self::Ended(end) => end.as_str(),
        }
    }

    pub(super) fn from_label(label: &str) -> Option<Self> {
        let mut open = [Self::Pending, Self::Escalated, Self::LacksInformation].into_iter();
        open.find(|it| it.as_str() == label)
            .or_else(|| End::from_label(label).map(Self::Ended))
    }

    /// Whether it has ended with no effect, so that another proposal may take its place.
    pub(super) fn is_replaceable(self) -> bool {
        matches!(self, Self::Ended(end) if end != End::Executed)
    }
}

/// A proposal, as its proposer last heard of it.
#[non_exhaustive]
pub struct Proposal<A> {
    /// The id of its event.
    pub id: String,
    /// Its action's business key.
    pub business_key: String,
    /// What was proposed, unless the type has since changed too much to hold it.
    pub action: Option<A>,
    /// How far it has come.
    pub state: State,
    /// How its execution ended, if it had one.
    pub execution: Option<ExecutionState>,
    /// The label of the gate's denial, if it was not executed.
    pub denial: Option<String>,
    /// What the ruler, the gate or the executor last said, without who that was. It may be empty.
    pub detail: String,
    /// When it was made.
    pub proposed_at: DateTime<Utc>,
    /// When it was last heard of.
    pub updated_at: DateTime<Utc>,
    /// Whether the caller has made a later one in its place.
    pub is_replaced: bool,
    /// Its action is gone because its subject was erased.
    pub(super) is_erased: bool,
}

/// What a call to [`propose`](super::Proposer::propose) came to. Only `New` has made a proposal.
#[derive(Debug)]
#[non_exhaustive]
pub enum Proposed<A> {
    /// It is in the outbox.
    New(Proposal<A>),
    /// The caller has proposed exactly this before.
    Repeat(Proposal<A>),
    /// The caller has proposed something else under this business key.
    Conflict(Proposal<A>),
    /// The actor has as many open proposals as it may.
    TooManyOpen {
        /// How many that is.
        limit: usize,
    },
}

impl<A> fmt::Debug for Proposal<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proposal")
            .field("id", &self.id)
            .field("business_key", &self.business_key)
            .field("state", &self.state)
            .field("detail", &self.detail)
            .finish_non_exhaustive()
    }
}
