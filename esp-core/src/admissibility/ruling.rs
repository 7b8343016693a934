//! What an evaluator answers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Condition, End, Quorum};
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

impl Verdict {
    #[doc(hidden)]
    pub fn admits(self) -> bool {
        matches!(self, Self::Admissible | Self::AdmissibleWithConditions)
    }
}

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
    /// With how long the admission will then be valid.
    pub(super) once_approved: Option<(Quorum, Duration)>,
    /// For an escalation, until its deadline. For a lack of information, until the next ruling.
    pub(super) wait: Option<Duration>,
    pub(super) closes_key: bool,
}

/// The condition by which a refusal says that it closes the business key.
#[derive(Data)]
#[data(name = "esp.ClosesKey")]
pub(super) struct ClosesKey {}

/// The condition by which a refusal says that it is no judgement of the action.
#[derive(Data)]
#[data(name = "esp.Undecided")]
pub(super) struct Undecided {
    /// The label of the proposal's end.
    pub(super) end: String,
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
            once_approved: None,
            wait: None,
            closes_key: false,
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

    /// Holds an admissible ruling back until `quorum` has approved. Until then the verdict is
    /// [`Escalate`](Verdict::Escalate), and the time for which it is valid counts from the last approval.
    pub fn once_approved(mut self, quorum: Quorum) -> Self {
        if let Err(why) = quorum.check() {
            self.conditions.push(Err(why));
        }
        match self.valid_for.take() {
            Some(valid_for) => {
                (self.verdict, self.once_approved) = (Verdict::Escalate, Some((quorum, valid_for)));
                self
            }
            None => self.misused("once_approved", "an admissible ruling"),
        }
    }

    /// Sets how long an escalation waits for people before it is refused as expired. The default is
    /// 30 days, and the proposal's own expiry may come first.
    pub fn decide_within(mut self, time: Duration) -> Self {
        self.wait = Some(time);
        self.only_for(Verdict::Escalate, "decide_within")
    }

    /// Has the evaluator asked again after `time`, of at least a second, while it lacks information.
    pub fn rule_again_after(mut self, time: Duration) -> Self {
        self.wait = Some(time.max(Duration::from_secs(1)));
        self.only_for(Verdict::InsufficientInformation, "rule_again_after")
    }

    /// Makes a refusal close the action's business key for good, so that no other proposal under it
    /// is executed, whatever its amount.
    pub fn close_key(mut self) -> Self {
        self.closes_key = true;
        (self.only_for(Verdict::NotAdmissible, "close_key")).on_condition(&ClosesKey {})
    }

    fn only_for(self, verdict: Verdict, call: &str) -> Self {
        match self.verdict == verdict {
            true => self,
            false => self.misused(call, verdict.as_str()),
        }
    }

    /// It will be refused when it is drafted.
    fn misused(mut self, call: &str, meant_for: &str) -> Self {
        let why = format!(
            "`{call}` is for {meant_for}, and this ruling is {}",
            self.verdict
        );
        self.conditions.push(Err(why));
        self
    }

    /// The refusal by which a ruler ends a proposal that it has not judged.
    #[doc(hidden)]
    pub fn undecided(end: End, reason: impl Into<String>) -> Self {
        Self::not_admissible("esp", reason).on_condition(&Undecided {
            end: end.to_string(),
        })
    }

    #[doc(hidden)]
    pub fn valid_for_at_most(mut self, time: Duration) -> Self {
        self.valid_for = self.valid_for.map(|own| own.min(time));
        self
    }

    #[doc(hidden)]
    pub fn grounds(&self) -> (&BTreeMap<String, String>, &[Evidence]) {
        (&self.context, &self.evidence)
    }

    #[doc(hidden)]
    pub fn wait(&self) -> Option<Duration> {
        self.wait
    }

    #[doc(hidden)]
    pub fn closes_key(&self) -> bool {
        self.closes_key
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

    /// The people who must [approve](Self::once_approved) it.
    pub fn quorum(&self) -> Option<&Quorum> {
        self.once_approved.as_ref().map(|(quorum, _)| quorum)
    }

    /// The reason.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}
