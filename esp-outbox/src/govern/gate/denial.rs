//! Why the gate lent no permit.

use std::fmt;

use esp_core::__private::{labels, one_line};
use esp_core::{End, EventRef, Reason, Refusal};

/// Why the gate lent no permit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Denial {
    /// The record, or the proposal inside it, does not verify. The detail starts with the reason.
    NotGenuine,
    /// It is a proposal, or something else that this gate does not take for a ruling.
    NotARuling,
    /// It is about another action or executor, or the evaluator did not see all of the action.
    WrongAction,
    /// Its signer is not trusted to rule on this action.
    Untrusted,
    /// Its signer or its actor also made the proposal.
    SelfApproval,
    /// The verdict is `ESCALATE`.
    Escalated,
    /// The verdict is `INSUFFICIENT_INFORMATION`.
    InsufficientInformation,
    /// The verdict is `NOT_ADMISSIBLE`. The proposal is now closed.
    NotAdmissible,
    /// The proposer withdrew the proposal, which is now closed.
    Retracted,
    /// The proposal was closed before.
    ProposalClosed,
    /// The ledger has an execution under this business key.
    AlreadyExecuted,
    /// This ruling has had its chance.
    RulingSpent,
    /// The ruling or the proposal has expired.
    Expired,
    /// The gate has no check for one of the conditions.
    UnknownCondition,
    /// One of the conditions does not hold.
    UnmetCondition,
    /// The executor's re-check of current state failed.
    StateChanged,
    /// Something contradicts the ledger, and a person should look: a refusal or a retraction
    /// after the execution, or an answer after the execution was settled.
    Conflict,
    /// The ruling is dated later than the database's clock allows, so the ruler's clock is wrong.
    FromTheFuture,
    /// A refusal has closed the business key.
    KeyClosed,
    /// It does not fit in a [`Budget`](super::Budget).
    OverBudget,
    /// The ruling does not record the approvals that the gate demands.
    NoQuorum,
    /// The outside call could not be sent, or waits for another under its business key. Nothing is
    /// used up, and the gate tries again after a quarter of the ruling's age, from 1 to 30 s.
    NotSent,
    /// The action has a personal field whose person is erased.
    Erased,
}

labels!(Denial {
    NotGenuine = "not-genuine",
    NotARuling = "not-a-ruling",
    WrongAction = "wrong-action",
    Untrusted = "untrusted",
    SelfApproval = "self-approval",
    Escalated = "escalated",
    InsufficientInformation = "insufficient-information",
    NotAdmissible = "not-admissible",
    Retracted = "retracted",
    ProposalClosed = "proposal-closed",
    AlreadyExecuted = "already-executed",
    RulingSpent = "ruling-spent",
    Expired = "expired",
    UnknownCondition = "unknown-condition",
    UnmetCondition = "unmet-condition",
    StateChanged = "state-changed",
    Conflict = "conflict",
    FromTheFuture = "from-the-future",
    KeyClosed = "key-closed",
    OverBudget = "over-budget",
    NoQuorum = "no-quorum",
    NotSent = "not-sent",
    Erased = "erased",
});

/// A denial, and a sentence on this case of it.
#[derive(Clone)]
pub(super) struct Denied {
    pub(super) denial: Denial,
    pub(super) detail: String,
    /// How the proposal ends by it.
    pub(super) end: End,
    /// Whether the fault may be in what this gate knows, so that the same record could pass later.
    pub(super) may_mend: bool,
}

impl Denial {
    pub(super) fn because(self, detail: impl fmt::Display) -> Denied {
        Denied {
            denial: self,
            detail: one_line(detail),
            end: match self {
                Self::NotAdmissible | Self::KeyClosed => End::Refused,
                Self::Retracted => End::Retracted,
                Self::Expired => End::Expired,
                _ => End::Denied,
            },
            may_mend: self == Self::NotARuling,
        }
    }

    /// Whether it shows that something is set up wrongly or under attack, or that a budget has run
    /// out. The others are the ordinary course of things.
    pub fn needs_a_person(self) -> bool {
        use Denial as D;
        matches!(
            self,
            D::NotGenuine
                | D::WrongAction
                | D::Untrusted
                | D::SelfApproval
                | D::UnknownCondition
                | D::Conflict
                | D::FromTheFuture
                | D::OverBudget
                | D::NoQuorum
        )
    }

    pub(super) fn closes_the_proposal(self) -> bool {
        matches!(
            self,
            Self::NotAdmissible | Self::Retracted | Self::KeyClosed
        )
    }

    /// The nearest that release 0.1.0 knows, for the column that it reads.
    pub(super) fn as_first_released(self) -> Self {
        match self {
            Self::FromTheFuture => Self::Expired,
            Self::KeyClosed => Self::ProposalClosed,
            Self::NoQuorum => Self::UnmetCondition,
            Self::OverBudget | Self::NotSent | Self::Erased => Self::StateChanged,
            known => known,
        }
    }
}

impl Denied {
    /// The denial of a ruling whose proposal got this one.
    pub(super) fn of_its_proposal(&self) -> Self {
        let denial = if self.denial == Denial::NotARuling {
            Denial::NotGenuine
        } else {
            self.denial
        };
        Self {
            may_mend: self.may_mend,
            ..denial.because(format!("{} (its proposal)", self.detail))
        }
    }

    pub(super) fn not_genuine(refusal: &Refusal) -> Self {
        use Reason as R;
        match refusal.reason() {
            R::WrongAction => Denial::WrongAction.because(refusal),
            R::UnknownKey
            | R::UnknownSchema
            | R::IncompatibleSchema
            | R::UnsupportedVersion
            | R::WrongOrigin
            | R::AboveClearance => Self {
                may_mend: true,
                ..Denial::NotGenuine.because(refusal)
            },
            _ => Denial::NotGenuine.because(refusal),
        }
    }
}

/// The closing of a proposal or of a business key, by a retraction or a refusal.
#[derive(Clone)]
pub(super) struct Withdrawal {
    pub(super) of: EventRef,
    /// How a proposal ends by it, a space, and why. It is stored so.
    pub(super) ground: String,
}

impl Withdrawal {
    const KEY: &str = "key";

    pub(super) fn new(of: EventRef, denied: &Denied) -> Self {
        let ground = format!("{} {}", denied.end, denied.detail);
        Self { of, ground }
    }

    /// What stands for a business key where a proposal could.
    pub(super) fn key(business_key: &str) -> EventRef {
        EventRef::new(Self::KEY, business_key)
    }

    /// The denial of a ruling that it withdraws.
    pub(super) fn denied(&self) -> Denied {
        let (end, detail) = self.ground.split_once(' ').unwrap_or_default();
        let end = End::from_label(end).unwrap_or(End::Refused);
        let denial = match end {
            _ if self.of.source() == Self::KEY => Denial::KeyClosed,
            End::Retracted => Denial::Retracted,
            _ => Denial::NotAdmissible,
        };
        Denied {
            end,
            ..denial.because(detail)
        }
    }
}
