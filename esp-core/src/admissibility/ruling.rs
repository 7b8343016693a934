//! What an evaluator answers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Condition;
use crate::contract::labels;
use crate::{Data, Evidence};

/// The five answers to a proposal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Data)]
#[data(name = "esp.Verdict")]
pub enum Verdict {
    /// It may be executed.
    #[data(name = "ADMISSIBLE")]
    Admissible,
    /// It may be executed if every condition holds at that moment.
    #[data(name = "ADMISSIBLE_WITH_CONDITIONS")]
    AdmissibleWithConditions,
    /// A person must decide.
    #[data(name = "ESCALATE")]
    Escalate,
    /// It may never be executed.
    #[data(name = "NOT_ADMISSIBLE")]
    NotAdmissible,
    /// There is not enough to go on. It may be ruled on again.
    #[data(name = "INSUFFICIENT_INFORMATION")]
    InsufficientInformation,
}

labels!(Verdict {
    Admissible = "ADMISSIBLE",
    AdmissibleWithConditions = "ADMISSIBLE_WITH_CONDITIONS",
    Escalate = "ESCALATE",
    NotAdmissible = "NOT_ADMISSIBLE",
    InsufficientInformation = "INSUFFICIENT_INFORMATION",
});

/// A verdict with its grounds, before it is bound to a proposal and signed.
///
/// Every ruling names the `authority` on which it rests, such as a policy and its version or a
/// delegation, and gives a `reason`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Ruling {
    pub(super) verdict: Verdict,
    pub(super) authority: String,
    pub(super) reason: String,
    pub(super) valid_for: Option<Duration>,
    pub(super) conditions: Vec<Result<Condition, String>>,
    pub(super) context: BTreeMap<String, String>,
    pub(super) evidence: Vec<Evidence>,
}

impl Ruling {
    /// The action may be executed within `valid_for`, rounded down to a whole second.
    pub fn admissible(
        authority: impl Into<String>,
        reason: impl Into<String>,
        valid_for: Duration,
    ) -> Self {
        Self {
            valid_for: Some(valid_for),
            ..Self::new(Verdict::Admissible, authority.into(), reason.into())
        }
    }

    /// A person must decide.
    pub fn escalate(authority: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(Verdict::Escalate, authority.into(), reason.into())
    }

    /// This proposal may never be executed, whatever is ruled later.
    pub fn not_admissible(authority: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(Verdict::NotAdmissible, authority.into(), reason.into())
    }

    /// There is not enough to go on.
    pub fn insufficient_information(
        authority: impl Into<String>,
        reason: impl Into<String>,
    ) -> Self {
        Self::new(
            Verdict::InsufficientInformation,
            authority.into(),
            reason.into(),
        )
    }

    fn new(verdict: Verdict, authority: String, reason: String) -> Self {
        Self {
            verdict,
            authority,
            reason,
            valid_for: None,
            conditions: Vec::new(),
            context: BTreeMap::new(),
            evidence: Vec::new(),
        }
    }

    /// Adds a condition, which the executor's gate must know and find to hold. It makes an
    /// admissible verdict [`AdmissibleWithConditions`](Verdict::AdmissibleWithConditions).
    pub fn on_condition(mut self, condition: &impl Data) -> Self {
        if self.verdict == Verdict::Admissible {
            self.verdict = Verdict::AdmissibleWithConditions;
        }
        self.conditions.push(Condition::of(condition));
        self
    }

    /// Notes something that was so when the ruling was made, such as a balance or a score.
    /// It is published as it is, so keep sensitive values out of it.
    pub fn context(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.context.insert(name.into(), value.to_string());
        self
    }

    /// Adds something that supports the ruling.
    pub fn evidence(mut self, evidence: impl Into<Evidence>) -> Self {
        self.evidence.push(evidence.into());
        self
    }

    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The reason.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}
