//! Revisions.

use std::fmt;
use std::marker::PhantomData;

use esp_avro::Redacted;

use crate::contract::derived::{Bindings, Content};
use crate::wire::{Reason, Refusal, check_text};
use crate::{Actor, ActorKind, Data, Event, EventContract, EventRef, Product, Proposes, class};

/// A correction or retraction of an earlier event, which itself stays in the log.
#[derive(Clone, PartialEq, Data)]
#[data(name = "esp.Revision")]
pub struct Revision<E: Event> {
    /// The event that is revised.
    original: EventRef,
    /// The original's subject.
    subject: String,
    /// What the original should have said. A retraction has none.
    corrected: Option<E>,
    /// Why it is revised.
    reason: String,
    /// The authority that accepted the revision, as `kind:id`.
    accepted_by: String,
}

impl<E: Event> Revision<E> {
    /// Says that `original` should have been `corrected`, which has the same subject.
    pub fn correct(
        original: EventRef,
        corrected: E,
        reason: impl Into<String>,
        accepted_by: &Actor,
    ) -> Self {
        let retraction = Self::retract(original, corrected.subject(), reason, accepted_by);
        Self {
            corrected: Some(corrected),
            ..retraction
        }
    }

    /// Says that `original`, an event about `subject`, should never have been published.
    pub fn retract(
        original: EventRef,
        subject: impl Into<String>,
        reason: impl Into<String>,
        accepted_by: &Actor,
    ) -> Self {
        Self {
            original,
            subject: subject.into(),
            corrected: None,
            reason: reason.into(),
            accepted_by: accepted_by.to_string(),
        }
    }

    /// The event that is revised.
    pub fn original(&self) -> &EventRef {
        &self.original
    }

    /// What the original should have said, or `None` for a retraction.
    pub fn corrected(&self) -> Option<&E> {
        self.corrected.as_ref()
    }

    /// Why it is revised.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The authority that accepted the revision, as `<kind>:<id>`.
    pub fn accepted_by(&self) -> &str {
        &self.accepted_by
    }
}

#[diagnostic::do_not_recommend]
impl<E: Event<Class: class::Revisable, Product = P>, P> Content<class::Revision, P>
    for Revision<E>
{
    const REVISES: Option<&'static EventContract> = Some(&E::CONTRACT);

    fn bindings(&self) -> Bindings {
        let moved = self
            .corrected
            .as_ref()
            .is_some_and(|e| e.subject() != self.subject);
        let soundness = match moved {
            true => Err(Refusal::new(
                Reason::WrongSubject,
                "a correction must keep the subject",
            )),
            false => check::<E>(&self.original, &self.reason, &self.accepted_by),
        };
        Bindings::new(&self.subject, soundness)
    }

    fn broken_rule(&self) -> Option<&'static str> {
        self.corrected.as_ref()?.broken_rule()
    }
}

/// The withdrawal of a proposal of type `P`, which closes it at the gate for good.
///
/// Its class is `Revision`. It carries no corrected proposal, because a fact cannot carry one,
/// and it goes on another product of the proposer's.
#[derive(Data)]
#[data(name = "esp.Retraction")]
pub struct Retraction<P: Proposes> {
    /// The proposal that is withdrawn.
    original: EventRef,
    /// The proposal's subject.
    subject: String,
    /// Why it is withdrawn.
    reason: String,
    /// The authority that accepted the retraction, as `kind:id`.
    accepted_by: String,
    proposal: PhantomData<P>,
}

impl<P: Proposes> Retraction<P> {
    /// Withdraws `original`, a proposal about `subject`.
    pub fn new(
        original: EventRef,
        subject: impl Into<String>,
        reason: impl Into<String>,
        accepted_by: &Actor,
    ) -> Self {
        Self {
            original,
            subject: subject.into(),
            reason: reason.into(),
            accepted_by: accepted_by.to_string(),
            proposal: PhantomData,
        }
    }

    /// The proposal that is withdrawn.
    pub fn original(&self) -> &EventRef {
        &self.original
    }

    /// Why it is withdrawn.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The authority that accepted the retraction, as `<kind>:<id>`.
    pub fn accepted_by(&self) -> &str {
        &self.accepted_by
    }
}

#[diagnostic::do_not_recommend]
impl<P: Proposes, On> Content<class::Revision, On> for Retraction<P>
where
    On: Product<Owner = <P::Product as Product>::Owner>,
{
    const REVISES: Option<&'static EventContract> = Some(&P::CONTRACT);

    fn bindings(&self) -> Bindings {
        Bindings::new(
            &self.subject,
            check::<P>(&self.original, &self.reason, &self.accepted_by),
        )
    }
}

fn check<E: Event>(original: &EventRef, reason: &str, accepted_by: &str) -> Result<(), Refusal> {
    let source = E::CONTRACT.product().source();
    if original.source() != source {
        let detail =
            format!("only its owner revises an event, and the original is not from {source}");
        return Err(Refusal::new(Reason::WrongOwner, detail));
    }
    check_text("original", original.id()).map_err(|why| Refusal::new(Reason::BadData, why))?;
    match Actor::parse(accepted_by).map(|actor| actor.kind()) {
        Some(ActorKind::AiAgent) => Err(Refusal::new(
            Reason::ForbiddenActor,
            "an AI agent cannot accept a revision",
        )),
        Some(_) if !reason.trim().is_empty() => Ok(()),
        _ => Err(Refusal::new(
            Reason::BadData,
            "a revision needs a reason and an accepting authority",
        )),
    }
}

impl<E: Event> fmt::Debug for Revision<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Redacted::new(self).fmt(f)
    }
}

impl<P: Proposes> fmt::Debug for Retraction<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Redacted::new(self).fmt(f)
    }
}
