//! Proposals.

use esp_avro::Schema;

use crate::contract::derived::{Bindings, Content};
use crate::{Action, Data, class};

/// A request that an action be executed. It is never permission to execute it.
#[derive(Debug, Clone, PartialEq, Data)]
#[data(name = "esp.ProposedAction")]
pub struct ProposedAction<A: Action> {
    /// What is proposed.
    action: A,
    /// Why the proposer asks for it.
    rationale: String,
}

impl<A: Action> ProposedAction<A> {
    /// Proposes `action`, and says why.
    pub fn new(action: A, rationale: impl Into<String>) -> Self {
        Self {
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
impl<A: Action> Content<class::ProposedAction> for ProposedAction<A> {
    fn bindings(&self) -> Bindings {
        Bindings {
            subject: self.action.subject(),
            ..Bindings::default()
        }
    }
}

/// Whether data of this schema is or contains a proposal. Headers can be rewritten on the way,
/// but the data cannot be read without its writer's schema.
pub(crate) fn holds_proposal(schema: &Schema) -> bool {
    schema.defines("esp.ProposedAction")
}
