//! The ledger's table of rules, as plain functions.

use chrono::{DateTime, Utc};
use esp_core::Verdict;

use super::{Denial, ExecutionState};

/// What the ledger knows of a proposal, its ruling and its business key.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct LedgerFacts {
    pub(super) proposal_closed: bool,
    pub(super) proposal_executed: bool,
    pub(super) ruling_spent: bool,
    pub(super) key_taken: bool,
    /// The key is taken by a call that may yet answer that nothing was sent, and that is waited for.
    pub(super) is_calling: bool,
    /// The denial that follows from a retraction or a refusal which was read ahead, or from a closed key.
    pub(super) withdrawn: Option<Denial>,
    /// How many executions under the key have failed.
    pub(super) failures: i64,
    /// The row that keeps the key for this ruling, whose action the database may have forgotten.
    pub(super) kept_for_rerun: Option<i64>,
}

/// What a denial uses up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Uses {
    Nothing,
    Ruling,
    Proposal,
}

/// How a ruling stands to the database's clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Timing {
    Early,
    Live,
    Expired,
}

/// Judges a genuine ruling from a trusted ruler. With `None`, the executor's checks come next.
///
/// An admissible ruling is spent whatever comes of it, unless it is put off. Otherwise a replay could execute it once
/// the key was freed or the state had changed back.
pub(super) fn judge(
    verdict: Verdict,
    facts: LedgerFacts,
    timing: Timing,
) -> Option<(Denial, Uses)> {
    let admissible = |denial| Some((denial, Uses::Ruling));
    match verdict {
        Verdict::Escalate => Some((Denial::Escalated, Uses::Nothing)),
        Verdict::InsufficientInformation => Some((Denial::InsufficientInformation, Uses::Nothing)),
        Verdict::NotAdmissible => Some(close(Denial::NotAdmissible, facts)),
        _ if facts.proposal_closed => admissible(Denial::ProposalClosed),
        _ if facts.is_calling && !facts.ruling_spent => Some((Denial::NotSent, Uses::Nothing)),
        _ if facts.key_taken || facts.proposal_executed => admissible(Denial::AlreadyExecuted),
        _ if facts.ruling_spent => admissible(Denial::RulingSpent),
        _ if facts.withdrawn.is_some() => facts.withdrawn.map(|denial| (denial, Uses::Proposal)),
        _ if timing == Timing::Expired => admissible(Denial::Expired),
        _ if timing == Timing::Early => admissible(Denial::FromTheFuture),
        Verdict::Admissible | Verdict::AdmissibleWithConditions => None,
    }
}

/// Judges a refusal or a retraction.
pub(super) fn close(denial: Denial, facts: LedgerFacts) -> (Denial, Uses) {
    let denial = if facts.proposal_executed {
        Denial::Conflict
    } else {
        denial
    };
    (denial, Uses::Proposal)
}

/// Whether a denial that `uses` this is the proposal's new end. It is not if the proposal has a firmer
/// one, or if it uses nothing up for the first time, as with a redelivery.
pub(super) fn is_an_end(facts: LedgerFacts, uses: Uses) -> bool {
    match uses {
        _ if facts.proposal_closed || facts.proposal_executed => false,
        Uses::Nothing => false,
        Uses::Ruling => !facts.ruling_spent,
        Uses::Proposal => true,
    }
}

/// Whether a budget that has `used` this much has room for `amount`.
pub(super) fn fits(used: i64, amount: i64, limit: i64) -> bool {
    amount >= 0 && used.checked_add(amount).is_some_and(|total| total <= limit)
}

/// Whether an execution in this state keeps what it has drawn on its budgets.
pub(super) fn holds(state: ExecutionState) -> bool {
    state != ExecutionState::Failed
}

/// Signatures cover whole seconds only, so only those count. A ruling with no expiry has expired.
pub(super) fn has_expired(
    ruling: Option<DateTime<Utc>>,
    proposal: Option<DateTime<Utc>>,
    now: DateTime<Utc>,
) -> bool {
    let passed = |expiry: DateTime<Utc>| expiry.timestamp() <= now.timestamp();
    ruling.is_none_or(passed) || proposal.is_some_and(passed)
}

impl ExecutionState {
    /// Whether an execution can be [settled](super::Gate::settle) from this state to that.
    pub fn may_become(self, next: Self) -> bool {
        may_settle(self, next)
    }
}

/// Whether a resolver or an operator may move an execution between these states.
pub(super) fn may_settle(from: ExecutionState, to: ExecutionState) -> bool {
    use ExecutionState as S;
    match from {
        S::Running | S::Compensated | S::Reversed => false,
        S::InDoubt | S::Pending => to != from,
        S::PartiallyCompleted => matches!(to, S::Committed | S::Compensated | S::Reversed),
        S::Committed => matches!(to, S::Compensated | S::Reversed),
        // A late answer can show that it had an effect after all.
        S::Failed => matches!(to, S::Committed | S::PartiallyCompleted),
    }
}

/// Whether an outcome that is in Kafka and says `told` is news to an execution in state `stored`.
/// The ledger may as well be ahead, with a later outcome that is yet to be published.
pub(super) fn is_news(stored: ExecutionState, told: ExecutionState, calls_outside: bool) -> bool {
    use ExecutionState as S;
    match stored {
        _ if stored == told => false,
        // What such an action did is in the database or not, whatever was published.
        S::Committed => may_settle(stored, told),
        _ if !calls_outside => false,
        S::Running => true,
        S::Failed => told.had_effect(),
        _ => may_settle(stored, told),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_admissible_fresh_ruling_on_a_clean_ledger_gets_past() {
        use Verdict as V;
        let verdicts = [
            V::Admissible,
            V::AdmissibleWithConditions,
            V::Escalate,
            V::NotAdmissible,
            V::InsufficientInformation,
        ];
        for (index, verdict) in verdicts.into_iter().enumerate() {
            for bits in 0..128 {
                let [
                    proposal_closed,
                    ruling_spent,
                    key_taken,
                    proposal_executed,
                    withdrawn,
                    expired,
                    early,
                ] = [1, 2, 4, 8, 16, 32, 64].map(|bit| bits & bit != 0);
                let facts = LedgerFacts {
                    proposal_closed,
                    ruling_spent,
                    key_taken,
                    proposal_executed,
                    withdrawn: withdrawn.then_some(Denial::Retracted),
                    ..LedgerFacts::default()
                };
                let timing = match (expired, early) {
                    (true, _) => Timing::Expired,
                    (_, true) => Timing::Early,
                    _ => Timing::Live,
                };
                assert_eq!(
                    judge(verdict, facts, timing).is_none(),
                    index < 2 && bits == 0
                );
            }
        }
    }

    #[test]
    fn a_fraction_of_a_second_cannot_extend_an_expiry() {
        let at = |millis| DateTime::from_timestamp_millis(millis);
        let now = at(10_100).unwrap();
        assert!(has_expired(at(10_999), None, now));
        assert!(!has_expired(at(11_000), None, now));
        assert!(has_expired(at(11_000), at(10_999), now));
        assert!(has_expired(None, None, now));
    }

    #[test]
    fn an_old_outcome_never_takes_an_execution_back() {
        use ExecutionState as S;
        for (earlier, later) in [
            (S::Running, S::Committed),
            (S::InDoubt, S::Failed),
            (S::Failed, S::Committed),
            (S::PartiallyCompleted, S::Committed),
            (S::Committed, S::Reversed),
        ] {
            assert!(is_news(earlier, later, true), "{earlier} to {later}");
            assert!(earlier.is_unsettled() || !is_news(later, earlier, true));
        }
        assert!(!is_news(S::InDoubt, S::Committed, false));
    }

    #[test]
    fn nothing_that_had_an_effect_can_be_settled_as_failed() {
        use ExecutionState as S;
        for from in [
            S::Running,
            S::Committed,
            S::PartiallyCompleted,
            S::Compensated,
            S::Reversed,
        ] {
            assert!(!may_settle(from, S::Failed) && !may_settle(from, S::Pending));
        }
    }
}
