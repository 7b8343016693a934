//! The types of event that a gate reads.

use std::any::Any;
use std::sync::Arc;

use esp_core::__private::Subscriptions;
use esp_core::{Action, AdmissibilityOutcome, Envelope, EventContract, EventRef, Metadata};
use esp_core::{ProposedAction, Proposes, Retraction, RulesOn, Wraps};

/// A verified event of any type whose content is a `T`.
pub(super) trait Verified<T>: Signed {
    fn content(&self) -> &T;
}

/// A verified event of any type.
pub(super) trait Signed: Send + Sync {
    fn metadata(&self) -> &Metadata;
}

impl<E: Wraps> Signed for Envelope<E> {
    fn metadata(&self) -> &Metadata {
        Envelope::metadata(self)
    }
}

impl<E: Wraps> Verified<E::Content> for Envelope<E> {
    fn content(&self) -> &E::Content {
        self.data().content()
    }
}

pub(super) type Proposal<A> = Arc<dyn Verified<ProposedAction<A>>>;
pub(super) type Ruling<A> = Arc<dyn Verified<AdmissibilityOutcome<A>>>;

/// An event that was opened, by what it is to the gate.
pub(super) enum Received<A: Action> {
    Proposal(Proposal<A>),
    Ruling(Ruling<A>),
    /// With the proposal that it withdraws.
    Retraction(Arc<dyn Signed>, EventRef),
}

type AnyEnvelope = Arc<dyn Any + Send + Sync>;

pub(super) struct GateInput<A: Action> {
    pub(super) contract: EventContract,
    pub(super) subscribe: fn(&mut Subscriptions),
    /// Gives `None` for an envelope of another type.
    pub(super) receive: fn(AnyEnvelope) -> Option<Received<A>>,
    /// For a ruling, the principals who are trusted to sign it.
    pub(super) trusted: Vec<String>,
}

impl<A: Action> GateInput<A> {
    pub(super) fn proposal<P: Proposes<Action = A>>() -> Self {
        Self::of::<P>(|any| Some(Received::Proposal(envelope::<P>(any)?)))
    }

    pub(super) fn ruling<R: RulesOn<Action = A>>(trusted: Vec<String>) -> Self {
        Self {
            trusted,
            ..Self::of::<R>(|any| Some(Received::Ruling(envelope::<R>(any)?)))
        }
    }

    pub(super) fn retraction<W: Wraps<Content = Retraction<P>>, P: Proposes<Action = A>>() -> Self {
        Self::of::<W>(|any| {
            let retraction = envelope::<W>(any)?;
            let proposal = retraction.content().original().clone();
            Some(Received::Retraction(retraction, proposal))
        })
    }

    fn of<E: Wraps>(receive: fn(AnyEnvelope) -> Option<Received<A>>) -> Self {
        Self {
            contract: E::CONTRACT,
            subscribe: Subscriptions::add::<Envelope<E>>,
            receive,
            trusted: Vec::new(),
        }
    }
}

fn envelope<E: Wraps>(any: AnyEnvelope) -> Option<Arc<Envelope<E>>> {
    any.downcast().ok()
}

impl<A: Action> Received<A> {
    pub(super) fn metadata(&self) -> &Metadata {
        match self {
            Self::Proposal(event) => event.metadata(),
            Self::Ruling(event) => event.metadata(),
            Self::Retraction(event, _) => event.metadata(),
        }
    }
}
