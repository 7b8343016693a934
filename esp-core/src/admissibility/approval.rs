//! Approvals by people, and how many an action needs.

use std::collections::BTreeSet;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Actor, ActorKind, Data, Metadata};

/// How many different people must approve, and the role that each must have.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Quorum {
    people: usize,
    role: String,
}

impl Quorum {
    const MOST_PEOPLE: usize = 32;

    /// From 1 to 32 `people`, each with `role`.
    pub fn new(people: usize, role: impl Into<String>) -> Self {
        let role = role.into();
        Self { people, role }
    }

    /// How many people it takes.
    pub fn people(&self) -> usize {
        self.people
    }

    /// The role that each must have.
    pub fn role(&self) -> &str {
        &self.role
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        if (1..=Self::MOST_PEOPLE).contains(&self.people) && !self.role.trim().is_empty() {
            return Ok(());
        }
        Err(format!(
            "a quorum needs a role and 1 to {} people, and this is {self}",
            Self::MOST_PEOPLE
        ))
    }

    /// How many more people must approve. Nobody counts twice, and the `interested` do not count.
    #[doc(hidden)]
    pub fn missing(&self, approvals: &[Approval], interested: &[Person]) -> usize {
        let in_role = approvals.iter().filter(|it| it.role == self.role);
        let people: BTreeSet<_> = (in_role.filter_map(|it| Actor::parse(&it.approver)))
            .filter(|actor| actor.kind() == ActorKind::Human)
            .map(|actor| Person::of(&actor))
            .filter(|person| !interested.contains(person))
            .collect();
        self.people.saturating_sub(people.len())
    }
}

impl fmt::Display for Quorum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {:?}", self.people, self.role)
    }
}

/// An actor's id, in the form in which two are compared. Directories ignore case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Person(String);

impl Person {
    /// Whatever its kind.
    pub fn of(actor: &Actor) -> Self {
        Self(actor.id().trim().to_lowercase())
    }

    /// The proposer, and whoever it acts for.
    pub fn behind(proposal: &Metadata) -> Vec<Self> {
        let actors = [Some(proposal.actor().clone()), proposal.on_behalf_of()];
        actors.iter().flatten().map(Self::of).collect()
    }
}

impl From<Person> for String {
    fn from(person: Person) -> Self {
        person.0
    }
}

/// One person's approval of a proposal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Data, Serialize, Deserialize)]
#[data(name = "esp.Approval")]
pub struct Approval {
    /// Who approved, as `kind:id`.
    approver: String,
    /// In what role.
    role: String,
    /// Why.
    reason: String,
    /// When.
    approved_at: DateTime<Utc>,
}

impl Approval {
    #[doc(hidden)]
    pub fn new(approver: &Actor, role: &str, reason: &str, approved_at: DateTime<Utc>) -> Self {
        Self {
            approver: approver.to_string(),
            role: role.into(),
            reason: reason.into(),
            approved_at,
        }
    }

    /// Who approved, as `<kind>:<id>`.
    pub fn approver(&self) -> &str {
        &self.approver
    }

    /// In what role.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// Why.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// When.
    pub fn approved_at(&self) -> DateTime<Utc> {
        self.approved_at
    }
}

/// The condition under which a ruling records its approvals.
// A condition is known by its schema's fingerprint, so this and `Approval` can never change.
#[derive(Data)]
#[data(name = "esp.Approvals")]
pub(super) struct Approvals {
    /// The SHA-256 of the value of the proposal that was approved, in Base64.
    pub(super) proposal_digest: String,
    /// In the order in which they were given.
    pub(super) approvals: Vec<Approval>,
}

impl Approvals {
    pub(super) const NAME: &str = "esp.Approvals";

    pub(super) fn digest(proposal_value: &[u8]) -> String {
        BASE64_STANDARD.encode(Sha256::digest(proposal_value))
    }
}
