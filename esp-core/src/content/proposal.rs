//! Proposals.

use std::fmt;

use esp_avro::{Redacted, Schema};

use crate::contract::derived::{Bindings, Check, Content};
use crate::wire::{Quoted, Reason, Refusal, check_text};
use crate::{Action, ActionContract, Data, Wraps, class};

/// A request that an action be executed. It is never permission to execute it.
#[derive(Clone, PartialEq, Data)]
#[data(name = "esp.ProposedAction")]
pub struct ProposedAction<A: Action> {
    /// The action's name.
    action_name: String,
    /// The context that is asked to execute it.
    executor: String,
    /// What is proposed.
    action: A,
    /// Why the proposer asks for it.
    rationale: String,
}

impl<A: Action> ProposedAction<A> {
    /// Proposes `action`, and says why.
    pub fn new(action: A, rationale: impl Into<String>) -> Self {
        Self {
            action_name: A::CONTRACT.name().into(),
            executor: A::CONTRACT.executor().name().into(),
            action,
            rationale: rationale.into(),
        }
    }

    /// What is proposed.
    pub fn action(&self) -> &A {
        &self.action
    }

    /// Why the proposer asks for it.
    pub fn rationale(&self) -> &str {
        &self.rationale
    }
}

#[diagnostic::do_not_recommend]
impl<A: Action, P> Content<class::ProposedAction, P> for ProposedAction<A> {
    const ACTION: Option<&'static ActionContract> = Some(&A::CONTRACT);
    const IDENTIFIERS: &'static [Check] = A::IDENTIFIERS;

    fn bindings(&self) -> Bindings {
        let key = check_text("business key", &self.action.key());
        let key = key.map_err(|why| Refusal::new(Reason::BadData, why));
        Bindings::new(
            self.action.subject(),
            check_action::<A>(&self.action_name, &self.executor).and(key),
        )
    }
}

impl<A: Action> fmt::Debug for ProposedAction<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Redacted::new(self).fmt(f)
    }
}

/// An event that proposes an action: a newtype of [`ProposedAction`].
pub trait Proposes: Wraps<Content = ProposedAction<<Self as Proposes>::Action>> {
    /// The action.
    type Action: Action;
}

impl<A: Action, E: Wraps<Content = ProposedAction<A>>> Proposes for E {
    type Action = A;
}

/// Avro would read one action as another that has the same fields, so content names its own.
pub(crate) fn check_action<A: Action>(name: &str, executor: &str) -> Result<(), Refusal> {
    let declared = (A::CONTRACT.name(), A::CONTRACT.executor().name());
    if (name, executor) == declared {
        return Ok(());
    }
    let (name, executor) = (Quoted(name), Quoted(executor));
    let detail = format!(
        "it is about {name} at {executor}, not {} at {}",
        declared.0, declared.1
    );
    Err(Refusal::new(Reason::WrongAction, detail))
}

/// Whether data of this schema is or contains a proposal. Headers can be rewritten on the way,
/// but the data cannot be read without its writer's schema.
pub(crate) fn holds_proposal(schema: &Schema) -> bool {
    schema.defines("esp.ProposedAction")
}
