//! How a proposal ended.

use std::fmt;

use esp_avro::Redacted;

use super::ExecutionStatus;
use crate::content::check_action;
use crate::contract::derived::{Bindings, Content};
use crate::contract::labels;
use crate::{Action, Context, Data, Draft, EventRef, OwnedBy, Producer, Product, Wraps, class};

/// The ways in which a proposal ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Data)]
#[data(name = "esp.End")]
#[non_exhaustive]
pub enum End {
    /// Its action took effect. [`ProposalEnd::status`] says how far, and whether that was undone.
    #[data(name = "EXECUTED")]
    Executed,
    /// Its action was tried, and certainly had no effect.
    #[data(name = "FAILED")]
    Failed,
    /// A policy or a person refused it.
    #[data(name = "REFUSED")]
    Refused,
    /// It was admitted, and the gate did not execute it. [`ProposalEnd::denial`] says why.
    #[data(name = "DENIED")]
    Denied,
    /// It, its ruling or its wait for a person ran out of time.
    #[data(name = "EXPIRED")]
    Expired,
    /// Its proposer withdrew it.
    #[data(name = "RETRACTED")]
    Retracted,
    /// It was taken off the queue with no decision, or repeated one that is on it.
    #[data(name = "DISMISSED")]
    Dismissed,
}

labels!(End {
    Executed = "executed",
    Failed = "failed",
    Refused = "refused",
    Denied = "denied",
    Expired = "expired",
    Retracted = "retracted",
    Dismissed = "dismissed",
});

/// How a proposal ended. Only a gate publishes one, as an event of the class `ExecutionOutcome`.
///
/// A later ruling or settlement can end a proposal anew, and then its latest end stands. Once it is
/// executed, only another `EXECUTED` can follow.
#[derive(Data)]
#[data(name = "esp.ProposalEnd")]
pub struct ProposalEnd<A: Action> {
    /// The action's name.
    action_name: String,
    /// The context that was asked to execute it.
    executor: String,
    /// The action's subject.
    subject: String,
    /// The proposal.
    ended: EventRef,
    /// How it ended.
    end: End,
    /// How its execution ended, if it had one.
    status: Option<ExecutionStatus>,
    /// The gate's reason, if it denied it.
    denial: Option<String>,
    /// What the ruler, the proposer, the gate or the executor had to say.
    detail: String,
    /// What was proposed, unless the gate has only the proposal's name.
    action: Option<A>,
}

/// An event that is the end of a proposal: a newtype of [`ProposalEnd`].
pub trait Ends: Wraps<Content = ProposalEnd<<Self as Ends>::Action>> {
    /// The action.
    type Action: Action;
}

impl<A: Action, E: Wraps<Content = ProposalEnd<A>>> Ends for E {
    type Action = A;
}

impl<A: Action> ProposalEnd<A> {
    /// The proposal.
    pub fn proposal(&self) -> &EventRef {
        &self.ended
    }

    /// How it ended.
    pub fn end(&self) -> End {
        self.end
    }

    /// How its execution ended, if it had one.
    pub fn status(&self) -> Option<ExecutionStatus> {
        self.status
    }

    /// The label of the gate's denial, such as `over-budget`, if it was not executed.
    pub fn denial(&self) -> Option<&str> {
        self.denial.as_deref()
    }

    /// What the ruler, the proposer, the gate or the executor had to say.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// What was proposed. A retraction names its proposal and does not hold it, so its end may have none.
    pub fn action(&self) -> Option<&A> {
        self.action.as_ref()
    }
}

#[diagnostic::do_not_recommend]
impl<A: Action, P: Product<Owner = A::Executor>> Content<class::ExecutionOutcome, P>
    for ProposalEnd<A>
{
    const ACTION: Option<&'static crate::ActionContract> = Some(&A::CONTRACT);

    fn bindings(&self) -> Bindings {
        Bindings::new(
            &self.subject,
            check_action::<A>(&self.action_name, &self.executor),
        )
    }
}

impl<A: Action> fmt::Debug for ProposalEnd<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Redacted::new(self).fmt(f)
    }
}

/// What the gate tells of a proposal.
#[expect(missing_docs, reason = "these are the fields of `ProposalEnd`")]
pub struct EndReport {
    pub subject: String,
    pub proposal: EventRef,
    pub end: End,
    pub status: Option<ExecutionStatus>,
    pub denial: Option<String>,
    pub detail: String,
}

impl EndReport {
    /// For the gate alone.
    pub fn draft<E: Ends + OwnedBy<C>, C: Context>(
        self,
        action: Option<E::Action>,
        executor: &Producer<C>,
    ) -> Draft<E> {
        executor.draft(&E::wrap(ProposalEnd {
            action_name: E::Action::CONTRACT.name().into(),
            executor: E::Action::CONTRACT.executor().name().into(),
            subject: self.subject,
            ended: self.proposal,
            end: self.end,
            status: self.status,
            denial: self.denial,
            detail: self.detail,
            action,
        }))
    }
}
