//! One case on its way through the ledger.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::__private::Sealed;
use esp_core::{Action, EventRef};

use super::case::{Case, Matter};
use super::denial::Denied;
use super::rules::{self, LedgerFacts, Uses};
use super::{Denial, Execution, ExecutionState, Outcome};

pub(super) struct Entry<'a, A: Action> {
    pub(super) case: &'a Case<A>,
    pub(super) facts: LedgerFacts,
    pub(super) uses: Uses,
    /// Its row, from when its key is taken.
    pub(super) execution: Option<Execution>,
    pub(super) denied: Option<Denied>,
    /// What its row is to say in the end. With none, the row is removed.
    pub(super) outcome: Option<Outcome>,
    /// By its action.
    pub(super) emitted: Vec<Sealed>,
}

impl<'a, A: Action> Entry<'a, A> {
    /// Applies the ledger's rules. Unless they deny it, the application's code is to run.
    pub(super) fn judged(
        case: &'a Case<A>,
        facts: LedgerFacts,
        withdrawn: Option<&Denied>,
        (now, skew): (DateTime<Utc>, Duration),
    ) -> Self {
        let (denied, uses) = match &case.matter {
            Matter::Denied(denied) => (Some(denied.clone()), Uses::Nothing),
            Matter::Spoilt(denied) => (Some(denied.clone()), Uses::Ruling),
            Matter::Closes(denied) => {
                let (denial, uses) = rules::close(denied.denial, facts);
                (
                    Some(Denied {
                        denial,
                        ..denied.clone()
                    }),
                    uses,
                )
            }
            Matter::Ruled(ruled) => {
                match rules::judge(ruled.outcome().verdict(), facts, ruled.timing(now, skew)) {
                    Some((_, Uses::Proposal)) if case.admits() => {
                        (withdrawn.cloned(), Uses::Proposal)
                    }
                    Some((Denial::NotSent, uses)) => {
                        let why = "another call under its business key is under way";
                        (Some(Denial::NotSent.because(why)), uses)
                    }
                    Some((denial, uses)) => (Some(ruled.because_of_verdict(denial)), uses),
                    None => (None, Uses::Ruling),
                }
            }
        };
        let mut entry = Self {
            case,
            facts,
            uses,
            execution: None,
            denied: None,
            outcome: None,
            emitted: Vec::new(),
        };
        denied.into_iter().for_each(|denied| entry.deny(denied));
        entry
    }

    /// The proposal that it closes, and the ruling that it spends.
    pub(super) fn used_up(&self) -> [Option<&'a EventRef>; 2] {
        let about = &self.case.about;
        [
            about
                .proposal
                .as_ref()
                .filter(|_| self.uses == Uses::Proposal),
            about.ruling.as_ref().filter(|_| {
                self.uses == Uses::Ruling || (self.uses == Uses::Proposal && self.case.admits())
            }),
        ]
    }

    /// Whether it was executed in a time that the database forgot, and its effect was forgotten with it.
    pub(super) fn is_rerun(&self) -> bool {
        self.facts.kept_for_rerun.is_some()
    }

    pub(super) fn deny(&mut self, denied: Denied) {
        let why = format_args!("{}: {}", denied.denial, denied.detail);
        self.outcome = self.is_rerun().then(|| cannot_rerun(why));
        self.denied = Some(denied);
    }

    pub(super) fn reject(&mut self, why: impl fmt::Display) {
        self.outcome = Some(match self.is_rerun() {
            true => cannot_rerun(why),
            false => Outcome::failed(why),
        });
    }

    /// For the first time. If its own proposal has that key, its denial says so.
    pub(super) fn closes_a_taken_key(&self) -> bool {
        self.case.closed_key.is_some()
            && self.facts.key_taken
            && rules::is_an_end(self.facts, self.uses)
    }

    pub(super) fn is_call(&self) -> bool {
        (self.outcome.as_ref()).is_some_and(|it| it.state == ExecutionState::Running)
    }

    /// Its denial, if the proposal ends by that.
    pub(super) fn final_denial(&self) -> Option<&Denied> {
        (self.denied.as_ref())
            .filter(|_| !self.is_rerun() && rules::is_an_end(self.facts, self.uses))
    }
}

fn cannot_rerun(why: impl fmt::Display) -> Outcome {
    Outcome::in_doubt(format_args!(
        "the database may have forgotten it and its effect, and it cannot run again: {why}"
    ))
}
