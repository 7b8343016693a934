//! Why the gate lent no permit.

use std::fmt;

use esp_core::__private::{labels, one_line};
use esp_core::{Reason, Refusal};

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
});

/// A denial, and a sentence on this case of it.
#[derive(Clone)]
pub(super) struct Denied {
    pub(super) denial: Denial,
    pub(super) detail: String,
    /// Whether the fault may be in what this gate knows, so that the same record could pass later.
    pub(super) may_mend: bool,
}

impl Denial {
    pub(super) fn because(self, detail: impl fmt::Display) -> Denied {
        Denied {
            denial: self,
            detail: one_line(detail),
            may_mend: self == Self::NotARuling,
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
            | R::AboveClearance => Self {
                may_mend: true,
                ..Denial::NotGenuine.because(refusal)
            },
            _ => Denial::NotGenuine.because(refusal),
        }
    }
}
