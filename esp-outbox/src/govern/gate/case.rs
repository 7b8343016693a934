//! From a record to a case: every check that needs no database.

use std::any::Any;
use std::time::Instant;

use esp_core::__private::{Opened, Subscriptions};
use esp_core::transport::Record;
use esp_core::{Action, AdmissibilityOutcome, Envelope, Error, EventContract, EventRef, Metadata};
use esp_core::{Proposes, Retraction, RulesOn, Wraps};

use super::denial::Denied;
use super::execution::Intent;
use super::{Denial, GateState};
use crate::consume::patience::{self, WAIT_FOR_MISSING};
use crate::store::database::Database;

type View<T> = for<'a> fn(&'a dyn Any) -> Option<(&'a Metadata, &'a T)>;

/// An event type that the gate knows.
pub(crate) struct Source<A: Action> {
    pub(crate) contract: EventContract,
    pub(crate) subscribe: fn(&mut Subscriptions),
    pub(crate) role: Role<A>,
}

pub(crate) enum Role<A: Action> {
    Proposal(View<A>),
    /// With the principals who are trusted to sign it.
    Ruling(View<AdmissibilityOutcome<A>>, Vec<String>),
    Retraction(View<EventRef>),
}

impl<A: Action> Source<A> {
    pub(super) fn proposal<P: Proposes<Action = A>>() -> Self {
        Self::of::<P>(Role::Proposal(|any| {
            view::<P>(any).map(|(m, proposal)| (m, proposal.action()))
        }))
    }

    pub(super) fn ruling<R: RulesOn<Action = A>>(trusted: Vec<String>) -> Self {
        Self::of::<R>(Role::Ruling(view::<R>, trusted))
    }

    pub(super) fn retraction<W: Wraps<Content = Retraction<P>>, P: Proposes<Action = A>>() -> Self {
        Self::of::<W>(Role::Retraction(|any| {
            view::<W>(any).map(|(m, w)| (m, w.original()))
        }))
    }

    fn of<E: Wraps>(role: Role<A>) -> Self {
        Self {
            contract: E::CONTRACT,
            subscribe: Subscriptions::add::<Envelope<E>>,
            role,
        }
    }
}

fn view<E: Wraps>(any: &dyn Any) -> Option<(&Metadata, &E::Content)> {
    let envelope = any.downcast_ref::<Envelope<E>>()?;
    Some((envelope.metadata(), envelope.data().content()))
}

/// As much as is known for certain of what an attempt was about.
#[derive(Default)]
pub(super) struct About {
    pub(super) business_key: Option<String>,
    pub(super) proposal: Option<EventRef>,
    pub(super) ruling: Option<EventRef>,
}

/// A genuine ruling from a trusted ruler, with the genuine proposal that it is about. Only
/// [`Case::make`] gives one.
pub(super) struct Case<'a, A: Action> {
    pub(super) record: &'a Record,
    pub(super) ruling: &'a Metadata,
    pub(super) outcome: &'a AdmissibilityOutcome<A>,
    pub(super) proposal: &'a Metadata,
    pub(super) action: &'a A,
    pub(super) business_key: String,
}

impl<A: Action, Db: Database> GateState<A, Db> {
    /// Verifies and decodes a record, or says why it counts for nothing.
    pub(super) async fn open(&self, record: &Record) -> Result<Result<Opened, Denied>, Error> {
        let open = || self.opener.open_unplaced(record);
        Ok(
            match patience::open(open, Instant::now(), WAIT_FOR_MISSING).await {
                Ok(opened) => Ok(opened),
                Err(unopened) => Err(match unopened.into_refusal()? {
                    Some(refusal) => Denied::not_genuine(&refusal),
                    None => Denial::NotARuling.because("this gate does not know its type"),
                }),
            },
        )
    }
}

impl<'a, A: Action> Case<'a, A> {
    pub(super) fn make(
        record: &'a Record,
        (ruling, outcome): (&'a Metadata, &'a AdmissibilityOutcome<A>),
        (proposal, action): (&'a Metadata, &'a A),
    ) -> Result<Self, Denied> {
        let principal = |event: &'a Metadata| event.signed_by().map(|key| key.principal());
        if principal(ruling) == principal(proposal) {
            let principal = principal(ruling).unwrap_or_default();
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
        if !outcome.evaluated(action) {
            return Err(Denial::WrongAction
                .because("the evaluator's schema for the action left out part of it"));
        }
        Ok(Self {
            record,
            ruling,
            outcome,
            proposal,
            action,
            business_key: action.key(),
        })
    }

    pub(super) fn intent(&self) -> Intent {
        let (proposal, ruling) = (self.proposal.identity(), self.ruling);
        Intent {
            business_key: self.business_key.clone(),
            subject: ruling.subject().into(),
            proposal: proposal.clone(),
            ruling: ruling.identity().clone(),
            ruling_record: self.record.clone(),
            classification: ruling.classification(),
            correlation_id: ruling.correlation_id().unwrap_or(proposal.id()).into(),
            started_at: None,
        }
    }

    pub(super) fn about(&self) -> About {
        About {
            business_key: Some(self.business_key.clone()),
            proposal: Some(self.proposal.identity().clone()),
            ruling: Some(self.ruling.identity().clone()),
        }
    }
}

pub(super) fn check_trust(ruling: &Metadata, trusted: &[String]) -> Result<(), Denied> {
    match ruling.signed_by().map(|key| key.principal()) {
        Some(signer) if trusted.iter().any(|principal| principal == signer) => Ok(()),
        signer => {
            let (signer, action) = (signer.unwrap_or("nobody"), ruling.event_type());
            Err(Denial::Untrusted.because(format!(
                "{signer} signed it, and only {trusted:?} may sign {action}"
            )))
        }
    }
}
