//! What an agent is told, in words that a model can act on.

use std::fmt;

use chrono::{DateTime, Utc};
use esp_avro::JsonForm;
use esp_core::{Action, Data, End};
use esp_outbox::gate::{Denial, ExecutionState};
use esp_outbox::proposer::{Proposal, State};
use rmcp::model::{CallToolResult, ContentBlock};

use crate::offer::STATUS_TOOL;

/// What has become of a proposal.
#[derive(Data)]
#[data(name = "esp.mcp.Answer")]
pub(crate) struct Answer<A: Action> {
    status: Status,
    /// Why, in the words of the policy, the approver or the executor. It may be empty.
    reason: String,
    /// What you can do now.
    next: String,
    /// The proposal's id.
    proposal: String,
    /// Whether an earlier call made the proposal, so that this one added nothing.
    repeated: bool,
    /// If it was not executed, the executor's label for why, such as `over-budget`.
    denial: Option<String>,
    /// What was proposed.
    action: Option<A>,
}

macro_rules! statuses {
    ($($variant:ident = $label:literal,)+) => {
        /// Only `executed` means that the action was done in full, and stands.
        #[derive(Clone, Copy, PartialEq, Data)]
        #[data(name = "esp.mcp.Status")]
        enum Status {
            $(#[data(name = $label)] $variant,)+
        }

        impl Status {
            fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)+
                }
            }
        }
    };
}

statuses! {
    Executed = "executed",
    PartlyExecuted = "partly_executed",
    Undone = "undone",
    Pending = "pending",
    AwaitingApproval = "awaiting_approval",
    AwaitingInformation = "awaiting_information",
    Refused = "refused",
    Denied = "denied",
    Failed = "failed",
    Expired = "expired",
    Withdrawn = "withdrawn",
    InDoubt = "in_doubt",
    Conflict = "conflict",
}

/// How a proposal stands to the call that it answers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Relation {
    Own,
    Repeat,
    Conflict,
}

impl Status {
    fn of<A>(proposal: &Proposal<A>) -> Self {
        match (proposal.state, proposal.execution) {
            _ if proposal.denial.as_deref() == Some(Denial::Conflict.as_str()) => Self::InDoubt,
            (State::Escalated, _) => Self::AwaitingApproval,
            (State::LacksInformation, _) => Self::AwaitingInformation,
            (State::Ended(End::Executed), Some(ExecutionState::PartiallyCompleted)) => {
                Self::PartlyExecuted
            }
            (
                State::Ended(End::Executed),
                Some(ExecutionState::Compensated | ExecutionState::Reversed),
            ) => Self::Undone,
            (State::Ended(End::Executed), _) => Self::Executed,
            (State::Ended(End::Refused), _) => Self::Refused,
            (State::Ended(End::Failed), _) => Self::Failed,
            (State::Ended(End::Expired), _) => Self::Expired,
            (State::Ended(End::Retracted | End::Dismissed), _) => Self::Withdrawn,
            (State::Ended(_), _) => Self::Denied,
            _ => Self::Pending,
        }
    }

    fn is_open(self) -> bool {
        matches!(
            self,
            Self::Pending | Self::AwaitingApproval | Self::AwaitingInformation
        )
    }
}

fn advice<A>(proposal: &Proposal<A>) -> String {
    let ask_later = format!("Call `{STATUS_TOOL}` later, and do not propose it in another form.");
    let again = format!("call again with `replaces` set to \"{}\"", proposal.id);
    match (Status::of(proposal), proposal.denial.as_deref().and_then(Denial::from_label)) {
        (Status::Executed, _) => "It is done.".into(),
        (Status::InDoubt, _) => "It may have been done. Tell a person, and do not propose it again.".into(),
        (Status::PartlyExecuted, _) => "Only some of it was done, and it cannot be proposed again. Tell a person.".into(),
        (Status::Undone, _) => "It was done, and later undone. It cannot be proposed again.".into(),
        (Status::AwaitingApproval, _) => format!("People must approve it, which may take days. Tell the user. {ask_later}"),
        (status, _) if status.is_open() => format!("It has not ended, and may still be done. {ask_later}"),
        _ if proposal.is_replaced => "You have replaced it with a later proposal, which may have been executed. Send that one's call again to learn its status.".into(),
        (_, Some(Denial::AlreadyExecuted)) => "Another proposal has taken this business key, and may have been executed. Do not propose it again.".into(),
        (_, Some(Denial::Erased)) => "Nothing was done, because a person whose data it holds has been erased. Do not propose it again.".into(),
        (_, Some(Denial::KeyClosed)) => "Nothing was done, and nothing ever will be under this business key.".into(),
        (_, Some(Denial::OverBudget)) => format!("Nothing was done. Do not split it up: tell the user. Once the budget has room, {again}."),
        (Status::Refused, _) => format!("Nothing was done. Tell the user the reason, and do not look for a way round it. Only if the user then asks for it in a form that meets the reason, {again}."),
        _ => format!("This proposal did nothing. If the reason no longer holds, {again}."),
    }
}

/// An answer, with what a task needs to know of it.
pub(crate) struct Reply {
    pub(crate) result: CallToolResult,
    pub(crate) proposal: String,
    pub(crate) status: &'static str,
    pub(crate) is_open: bool,
    pub(crate) summary: String,
    pub(crate) proposed_at: DateTime<Utc>,
    pub(crate) updated_at: DateTime<Utc>,
}

impl Reply {
    pub(crate) fn new<A: Action>(
        proposal: Proposal<A>,
        relation: Relation,
        form: &JsonForm<Answer<A>>,
    ) -> Result<Self, Failure> {
        let (own, next) = (Status::of(&proposal), advice(&proposal));
        let (status, reason, next) = match relation {
            Relation::Own | Relation::Repeat => (own, proposal.detail, next),
            Relation::Conflict => {
                let which = match proposal.action {
                    Some(_) => "with other arguments, which are in `action`",
                    None => "from another version of this tool",
                };
                let (key, status, why) = (&proposal.business_key, own.label(), &proposal.detail);
                (
                    Status::Conflict,
                    format!("You already have a proposal under the business key {key:?}, {which}, and its status is `{status}`. {why}").trim_end().into(),
                    format!("This call did nothing. Do not make up another key for it. As for the earlier proposal: {next}"),
                )
            }
        };
        let summary = format!("{}: {reason}", status.label())
            .trim_end_matches([':', ' '])
            .to_owned();
        let (repeated, id) = (relation == Relation::Repeat, proposal.id.clone());
        let answer = Answer {
            status,
            reason,
            next,
            proposal: id,
            repeated,
            denial: proposal.denial,
            action: proposal.action,
        };
        let json = form
            .write(&answer)
            .ok()
            .and_then(|it| serde_json::from_str(&it).ok())
            .ok_or(Failure::Unavailable)?;
        Ok(Self {
            result: match status == Status::Executed || status.is_open() {
                true => CallToolResult::structured(json),
                false => CallToolResult::structured_error(json),
            },
            proposal: proposal.id,
            status: status.label(),
            is_open: status.is_open(),
            summary,
            proposed_at: proposal.proposed_at,
            updated_at: proposal.updated_at,
        })
    }
}

/// Why there is no proposal to tell of.
pub(crate) enum Failure {
    BadArguments(String),
    TooManyOpen(usize),
    NoSuchProposal,
    Unavailable,
}

impl Failure {
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::BadArguments(_) => "bad_arguments",
            Self::TooManyOpen(_) => "too_many_open",
            Self::NoSuchProposal => "no_such_proposal",
            Self::Unavailable => "unavailable",
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadArguments(why) => write!(f, "This call did nothing. Mend the arguments and call again: {why}"),
            Self::TooManyOpen(limit) => write!(
                f,
                "Nothing was proposed, because you have {limit} proposals of this action that have not ended. Call again when some have."
            ),
            Self::NoSuchProposal => f.write_str(
                "You have no proposal with that id. If you made one, it may have been forgotten: send its call again, which is safe.",
            ),
            Self::Unavailable => f.write_str(
                "The service cannot answer now, and a proposal may or may not have been made. Send the same call again later, which is safe.",
            ),
        }
    }
}

impl From<Failure> for CallToolResult {
    fn from(failure: Failure) -> Self {
        Self::error(vec![ContentBlock::text(failure.to_string())])
    }
}
