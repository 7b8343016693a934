//! What happened when an action was executed.

use std::fmt;
use std::marker::PhantomData;

use esp_avro::Redacted;

use crate::content::check_action;
use crate::contract::derived::{Bindings, Content};
use crate::contract::labels;
use crate::{Action, Context, Data, Draft, EventRef, OwnedBy, Producer, Product, Wraps, class};

/// How an execution ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Data)]
#[data(name = "esp.ExecutionStatus")]
#[non_exhaustive]
pub enum ExecutionStatus {
    /// It took effect in full.
    #[data(name = "COMMITTED")]
    Committed,
    /// It certainly had no effect.
    #[data(name = "FAILED")]
    Failed,
    /// Some of it took effect.
    #[data(name = "PARTIALLY_COMPLETED")]
    PartiallyCompleted,
    /// It took effect, and another action has made up for that.
    #[data(name = "COMPENSATED")]
    Compensated,
    /// It took effect, and was undone.
    #[data(name = "REVERSED")]
    Reversed,
}

labels!(ExecutionStatus {
    Committed = "COMMITTED",
    Failed = "FAILED",
    PartiallyCompleted = "PARTIALLY_COMPLETED",
    Compensated = "COMPENSATED",
    Reversed = "REVERSED",
});

/// What happened when an action was executed. Only a gate publishes one, in the transaction that
/// settles its ledger.
#[derive(Data)]
#[data(name = "esp.ExecutionOutcome")]
pub struct ExecutionOutcome<A: Action> {
    /// The action's name.
    action_name: String,
    /// The context that executed it.
    executor: String,
    /// The action's subject.
    subject: String,
    /// The action's business key.
    business_key: String,
    /// The proposal that asked for it.
    proposal: EventRef,
    /// The ruling that admitted it.
    ruling: EventRef,
    /// How it ended.
    status: ExecutionStatus,
    /// What the executor had to say, such as another system's reference.
    detail: String,
    action: PhantomData<A>,
}

/// An event that is the outcome of an action: a newtype of [`ExecutionOutcome`].
pub trait Settles: Wraps<Content = ExecutionOutcome<<Self as Settles>::Action>> {
    /// The action.
    type Action: Action;
}

impl<A: Action, E: Wraps<Content = ExecutionOutcome<A>>> Settles for E {
    type Action = A;
}

impl<A: Action> ExecutionOutcome<A> {
    /// The action's business key.
    pub fn business_key(&self) -> &str {
        &self.business_key
    }

    /// The proposal that asked for it.
    pub fn proposal(&self) -> &EventRef {
        &self.proposal
    }

    /// The ruling that admitted it.
    pub fn ruling(&self) -> &EventRef {
        &self.ruling
    }

    /// How it ended.
    pub fn status(&self) -> ExecutionStatus {
        self.status
    }

    /// What the executor had to say, such as another system's reference.
    pub fn detail(&self) -> &str {
        &self.detail
    }
}

#[diagnostic::do_not_recommend]
impl<A: Action, P: Product<Owner = A::Executor>> Content<class::ExecutionOutcome, P>
    for ExecutionOutcome<A>
{
    const ACTION: Option<&'static crate::ActionContract> = Some(&A::CONTRACT);

    fn bindings(&self) -> Bindings {
        Bindings::new(
            &self.subject,
            check_action::<A>(&self.action_name, &self.executor),
        )
    }
}

impl<A: Action> fmt::Debug for ExecutionOutcome<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Redacted::new(self).fmt(f)
    }
}

/// What the gate tells of an execution.
#[expect(missing_docs, reason = "these are the fields of `ExecutionOutcome`")]
pub struct Settlement {
    pub subject: String,
    pub business_key: String,
    pub proposal: EventRef,
    pub ruling: EventRef,
    pub status: ExecutionStatus,
    pub detail: String,
}

impl Settlement {
    /// For the gate alone.
    pub fn draft<O: Settles + OwnedBy<C>, C: Context>(self, executor: &Producer<C>) -> Draft<O> {
        executor.draft(&O::wrap(ExecutionOutcome {
            action_name: O::Action::CONTRACT.name().into(),
            executor: O::Action::CONTRACT.executor().name().into(),
            subject: self.subject,
            business_key: self.business_key,
            proposal: self.proposal,
            ruling: self.ruling,
            status: self.status,
            detail: self.detail,
            action: PhantomData,
        }))
    }
}
