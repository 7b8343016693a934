//! The nine classes of event, as types.
//!
//! An event's class is its [`Event::Class`](crate::Event::Class), so the compiler knows what may
//! be done with it.

use self::value::EventClass;
use super::labels;

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// One of the nine classes.
pub trait Class: sealed::Sealed + 'static {
    /// The class as a value.
    const VALUE: EventClass;
}

macro_rules! classes {
    ($($(#[$doc:meta])+ $class:ident = $label:literal,)+) => {
        pub(super) mod value {
            /// The class of an event, as a value.
            #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
            #[non_exhaustive]
            pub enum EventClass {
                $($(#[$doc])+ $class,)+
            }
        }

        labels!(EventClass { $($class = $label),+ });

        $(
            $(#[$doc])+
            #[derive(Debug)]
            pub enum $class {}

            impl sealed::Sealed for $class {}

            impl Class for $class {
                const VALUE: EventClass = EventClass::$class;
            }
        )+
    };
}

classes! {
    /// A change of state that its owner has accepted.
    StateChange = "state-change",
    /// Something detected or measured, which nobody has yet accepted as state.
    Observation = "observation",
    /// What a model concluded from evidence.
    Inference = "inference",
    /// Advice, which binds nobody.
    Recommendation = "recommendation",
    /// A choice that was made. It may not have been carried out.
    Decision = "decision",
    /// A request for an action. It is never permission to act.
    ProposedAction = "proposed-action",
    /// A ruling on whether a proposal may be executed.
    AdmissibilityOutcome = "admissibility-outcome",
    /// What happened when an action was executed.
    ExecutionOutcome = "execution-outcome",
    /// A correction or retraction of an earlier event, which itself stays in the log.
    Revision = "revision",
}

impl EventClass {
    pub(crate) fn is_always_signed(self) -> bool {
        matches!(self, Self::ProposedAction | Self::AdmissibilityOutcome)
    }
}

/// The classes that report something which has happened: all but [`ProposedAction`].
#[diagnostic::on_unimplemented(
    message = "a proposal is not a fact, so it cannot be projected, reacted to or acted on",
    label = "this handler takes a `ProposedAction`",
    note = "register the handler with `.assess(..)`, which can read the proposal and rule on it"
)]
pub trait Fact: Class {}

impl Fact for StateChange {}
impl Fact for Observation {}
impl Fact for Inference {}
impl Fact for Recommendation {}
impl Fact for Decision {}
impl Fact for AdmissibilityOutcome {}
impl Fact for ExecutionOutcome {}
impl Fact for Revision {}

/// The one class that an assessment takes: [`ProposedAction`].
#[diagnostic::on_unimplemented(
    message = "only a proposal can be assessed, and this event's class is `{Self}`",
    label = "this handler takes a fact",
    note = "register the handler with `.project(..)`, `.react(..)` or `.effect(..)`"
)]
pub trait Proposal: Class {}

impl Proposal for ProposedAction {}

/// The one class that can be signed without being published: [`ProposedAction`].
#[diagnostic::on_unimplemented(
    message = "only a proposal can be signed without being published, and this event's class is `{Self}`",
    label = "this event is a fact",
    note = "use `outbox.enqueue(&mut tx, draft)`, which signs it if its product is `signed`"
)]
pub trait Signable: Class {}

#[diagnostic::do_not_recommend]
impl<C: Proposal> Signable for C {}

/// The classes that claim nothing about their owner's state, and so need no transaction.
#[diagnostic::on_unimplemented(
    message = "an event of class `{Self}` must leave with the transaction that it reports",
    label = "this would publish whether or not the transaction commits",
    note = "use `outbox.enqueue(&mut tx, draft)`"
)]
pub trait Direct: Class {}

impl Direct for Observation {}
impl Direct for Inference {}
impl Direct for Recommendation {}
impl Direct for ProposedAction {}

/// The classes that a producer drafts by itself.
#[diagnostic::on_unimplemented(
    message = "an event of class `{Self}` cannot be published by hand",
    label = "only the library makes this event",
    note = "a ruling comes from a `Ruler`, and an execution's outcome from a `Gate`"
)]
pub trait Authored: Class {}

#[diagnostic::do_not_recommend]
impl<C: Revisable> Authored for C {}
impl Authored for ProposedAction {}
impl Authored for Revision {}

/// The classes whose content is their owner's own, and can be corrected.
#[diagnostic::on_unimplemented(
    message = "an event of class `{Self}` cannot be revised",
    note = "withdraw a proposal with a `Retraction`, follow a ruling with another, and settle an execution at its gate"
)]
pub trait Revisable: Class {}

impl Revisable for StateChange {}
impl Revisable for Observation {}
impl Revisable for Inference {}
impl Revisable for Recommendation {}
impl Revisable for Decision {}
