//! Revisions.

use crate::contract::derived::{Bindings, Content};
use crate::{Actor, Data, Event, EventRef, class};

/// A correction or retraction of an earlier event, which itself stays in the log.
#[derive(Debug, Clone, PartialEq, Data)]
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
impl<E: Event> Content<class::Revision> for Revision<E> {
    fn bindings(&self) -> Bindings {
        Bindings {
            subject: self.subject.clone(),
            revises: Some(E::CONTRACT),
            classification: Some(E::CONTRACT.product().classification()),
        }
    }
}
