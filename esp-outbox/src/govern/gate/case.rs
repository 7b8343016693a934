//! What is before the gate, once a record has had every check that needs no database.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use esp_core::registry::Schema;
use esp_core::transport::Record;
use esp_core::{Action, AdmissibilityOutcome, End, Metadata, ProposalEnd, Verdict};

use super::denial::{Denied, Withdrawal};
use super::execution::{About, Intent};
use super::input::{Proposal, Ruling, Signed};
use super::rules::Timing;
use super::{Denial, rules};

pub(super) struct Case<A: Action> {
    pub(super) about: About,
    pub(super) matter: Matter<A>,
    /// The retraction or the trusted ruling, if its record is one.
    pub(super) event: Option<Arc<dyn Signed>>,
    /// If it is a trusted refusal that closes a business key.
    pub(super) closed_key: Option<Withdrawal>,
}

pub(super) enum Matter<A: Action> {
    /// It is denied whatever the ledger says, and uses nothing up.
    Denied(Denied),
    /// It is a trusted ruler's admission that can never be executed, and so ends its proposal.
    Spoilt(Denied),
    /// It closes a proposal, of which it has only the name.
    Closes(Denied),
    Ruled(RuledProposal<A>),
}

/// A genuine ruling from a trusted ruler, with the genuine proposal that it is about.
pub(super) struct RuledProposal<A: Action> {
    record: Record,
    ruling: Ruling<A>,
    proposal: Proposal<A>,
    business_key: String,
}

impl<A: Action> RuledProposal<A> {
    pub(super) fn new(
        record: &Record,
        ruled: Ruling<A>,
        proposed: Proposal<A>,
        action_schema: &Schema,
    ) -> Result<Self, Denied> {
        let (ruling, outcome) = (ruled.metadata(), ruled.content());
        let (proposal, action) = (proposed.metadata(), proposed.content().action());
        let [ruler, proposer] =
            [ruling, proposal].map(|it| it.signed_by().map(|key| key.principal()));
        if ruler == proposer {
            let principal = ruler.unwrap_or_default();
            return Err(Denial::SelfApproval
                .because(format!("{principal} signed both proposal and ruling")));
        }
        if ruling.actor() == proposal.actor() {
            return Err(
                Denial::SelfApproval.because(format!("{} both proposed and ruled", ruling.actor()))
            );
        }
        if outcome.proposal() != proposal.identity() {
            return Err(Denial::NotGenuine.because("it names one proposal and carries another"));
        }
        if ruling.classification() < proposal.classification() {
            return Err(Denial::NotGenuine
                .because("it is classified lower than the proposal that it carries"));
        }
        if !outcome.evaluated(action, action_schema) {
            return Err(Denial::WrongAction
                .because("the evaluator's schema for the action left out part of it"));
        }
        Ok(Self {
            record: record.clone(),
            business_key: action.key(),
            ruling: ruled,
            proposal: proposed,
        })
    }

    pub(super) fn ruling(&self) -> &Metadata {
        self.ruling.metadata()
    }

    pub(super) fn outcome(&self) -> &AdmissibilityOutcome<A> {
        self.ruling.content()
    }

    pub(super) fn action(&self) -> &A {
        self.proposal.content().action()
    }

    pub(super) fn proposal(&self) -> &Proposal<A> {
        &self.proposal
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    pub(super) fn timing(&self, now: DateTime<Utc>, skew: Duration) -> Timing {
        match self
            .ruling()
            .recorded_at()
            .max(self.outcome().evaluated_at())
        {
            _ if self.has_expired(now) => Timing::Expired,
            dated if dated > now + skew => Timing::Early,
            _ => Timing::Live,
        }
    }

    pub(super) fn has_expired(&self, now: DateTime<Utc>) -> bool {
        let proposal = self.proposal.metadata();
        rules::has_expired(self.ruling().expires_at(), proposal.expires_at(), now)
    }

    pub(super) fn because_of_verdict(&self, denial: Denial) -> Denied {
        because_of_verdict(denial, &self.ruling)
    }

    pub(super) fn intent(&self) -> Intent {
        let (proposal, ruling) = (self.proposal.metadata().identity(), self.ruling());
        Intent {
            business_key: self.business_key.clone(),
            subject: ruling.subject().into(),
            proposal: proposal.clone(),
            ruling: ruling.identity().clone(),
            ruling_record: self.record.clone(),
            classification: ruling.classification(),
            correlation_id: ruling.correlation_id().unwrap_or(proposal.id()).into(),
            failures_before: None,
            started_at: None,
        }
    }

    pub(super) fn into_case(self) -> Case<A> {
        let about = About {
            subject: Some((self.ruling().subject().into(), self.record.topic().into())),
            business_key: Some(self.business_key.clone()),
            proposal: Some(self.proposal.metadata().identity().clone()),
            ruling: Some(self.ruling().identity().clone()),
        };
        let event = Some(Arc::clone(&self.ruling) as _);
        Case {
            about,
            closed_key: key_closed_by(&self.ruling, &self.business_key),
            matter: Matter::Ruled(self),
            event,
        }
    }
}

impl<A: Action> Clone for RuledProposal<A> {
    fn clone(&self) -> Self {
        Self {
            record: self.record.clone(),
            ruling: self.ruling.clone(),
            proposal: self.proposal.clone(),
            business_key: self.business_key.clone(),
        }
    }
}

/// What a proposal's caller may know of its end. The other details name rulers, approvers and signers.
pub(crate) fn detail_for_caller<A: Action>(end: &ProposalEnd<A>) -> &str {
    use Denial as D;
    let after =
        |text: &'static str, detail| str::split_once(detail, text).map_or(detail, |it| it.1);
    match end.denial().map(Denial::from_label) {
        Some(Some(D::NotAdmissible)) if end.end() == End::Dismissed => after(
            " dismissed it: ",
            after(" ruled NOT_ADMISSIBLE: ", end.detail()),
        ),
        Some(Some(D::NotAdmissible | D::KeyClosed)) => {
            after(" ruled NOT_ADMISSIBLE: ", end.detail())
        }
        None | Some(Some(D::OverBudget | D::StateChanged | D::UnmetCondition | D::Erased)) => {
            end.detail()
        }
        Some(_) => "",
    }
}

pub(super) fn because_of_verdict<A: Action>(denial: Denial, ruling: &Ruling<A>) -> Denied {
    let (actor, outcome) = (ruling.metadata().actor(), ruling.content());
    let (verdict, reason) = (outcome.verdict(), outcome.reason());
    let mut denied = denial.because(format_args!("{actor} ruled {verdict}: {reason}"));
    match denial {
        Denial::NotAdmissible => denied.end = outcome.end_if_refusal(),
        Denial::FromTheFuture => {
            denied.detail = format!("{actor} dated it {}", outcome.evaluated_at())
        }
        _ => {}
    }
    denied
}

pub(super) fn key_closed_by<A: Action>(
    ruling: &Ruling<A>,
    business_key: &str,
) -> Option<Withdrawal> {
    ruling.content().closes_key().then(|| {
        Withdrawal::new(
            Withdrawal::key(business_key),
            &because_of_verdict(Denial::KeyClosed, ruling),
        )
    })
}

impl<A: Action> Case<A> {
    pub(super) fn ruled(&self) -> Option<&RuledProposal<A>> {
        match &self.matter {
            Matter::Ruled(ruled) => Some(ruled),
            Matter::Denied(_) | Matter::Spoilt(_) | Matter::Closes(_) => None,
        }
    }

    pub(super) fn admits(&self) -> bool {
        self.ruled()
            .is_some_and(|it| it.outcome().verdict().admits())
    }

    pub(super) fn closed_proposal(&self) -> Option<Withdrawal> {
        let proposal = self.about.proposal.clone()?;
        match &self.matter {
            Matter::Closes(denied) => Some(Withdrawal::new(proposal, denied)),
            Matter::Ruled(ruled) if ruled.outcome().verdict() == Verdict::NotAdmissible => Some(
                Withdrawal::new(proposal, &ruled.because_of_verdict(Denial::NotAdmissible)),
            ),
            _ => None,
        }
    }

    /// Why it is denied, if that is for what the gate lacks, such as a key.
    pub(super) fn mendable(&self) -> Option<&str> {
        match &self.matter {
            Matter::Denied(denied) if denied.may_mend => Some(&denied.detail),
            _ => None,
        }
    }
}
