//! An entry in the ledger.

use std::fmt;

use chrono::{DateTime, Utc};
use esp_core::__private::{Cause, labels, one_line, stable_id};
use esp_core::transport::Record;
use esp_core::{Classification, Draft, EventRef, ExecutionStatus};

/// Where an execution stands. In every state but `Failed` it holds its business key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExecutionState {
    /// The outside call is under way, and its deadline has not passed.
    Running,
    /// Nobody knows whether the call took effect. It is never simply made again.
    InDoubt,
    /// The other system has accepted it, and will say later how it ended.
    Pending,
    /// It took effect in full.
    Committed,
    /// It certainly had no effect. A new ruling may try again.
    Failed,
    /// Some of it took effect.
    PartiallyCompleted,
    /// It took effect, and another action has made up for that.
    Compensated,
    /// It took effect, and was undone.
    Reversed,
}

labels!(ExecutionState {
    Running = "running",
    InDoubt = "in-doubt",
    Pending = "pending",
    Committed = "committed",
    Failed = "failed",
    PartiallyCompleted = "partially-completed",
    Compensated = "compensated",
    Reversed = "reversed",
});

impl ExecutionState {
    pub(super) fn is_unsettled(self) -> bool {
        matches!(self, Self::Running | Self::InDoubt | Self::Pending)
    }

    pub(super) fn had_effect(self) -> bool {
        !self.is_unsettled() && self != Self::Failed
    }

    /// The state that an outcome's event tells of. A later release may know more of them.
    pub(crate) fn told_by(status: ExecutionStatus) -> Self {
        let endings = [
            Self::Committed,
            Self::Failed,
            Self::PartiallyCompleted,
            Self::Compensated,
            Self::Reversed,
        ];
        let told = endings.into_iter().find(|it| it.status() == Some(status));
        told.unwrap_or(Self::InDoubt)
    }

    /// What is published on reaching it, if anything.
    pub(super) fn status(self) -> Option<ExecutionStatus> {
        match self {
            Self::Running | Self::InDoubt | Self::Pending => None,
            Self::Committed => Some(ExecutionStatus::Committed),
            Self::Failed => Some(ExecutionStatus::Failed),
            Self::PartiallyCompleted => Some(ExecutionStatus::PartiallyCompleted),
            Self::Compensated => Some(ExecutionStatus::Compensated),
            Self::Reversed => Some(ExecutionStatus::Reversed),
        }
    }
}

/// What is known of how an execution went. Its detail is stored and published, up to about
/// 2,000 bytes, so keep sensitive values out of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    pub(super) state: ExecutionState,
    pub(super) detail: String,
    pub(super) is_unsent: bool,
}

impl Outcome {
    /// The request certainly never left, as when the connection was refused. The gate gives back all
    /// that it took, and tries again, with every check afresh, for as long as the ruling lives.
    /// Anywhere but from a call, it is [`failed`](Self::failed).
    pub fn not_sent(detail: impl fmt::Display) -> Self {
        Self {
            is_unsent: true,
            ..Self::failed(format_args!("nothing was sent: {detail}"))
        }
    }

    pub(super) fn new(state: ExecutionState, detail: impl fmt::Display) -> Self {
        Self {
            state,
            detail: one_line(detail),
            is_unsent: false,
        }
    }
}

macro_rules! outcomes {
    ($($(#[$doc:meta])* $visibility:vis $name:ident => $state:ident,)+) => {
        impl Outcome {$(
            $(#[$doc])*
            $visibility fn $name(detail: impl fmt::Display) -> Self {
                Self::new(ExecutionState::$state, detail)
            }
        )+}
    };
}

outcomes! {
    /// It took effect in full.
    pub committed => Committed,
    /// It certainly had no effect. This frees the business key, so never say it of a time-out.
    pub failed => Failed,
    /// Some of it took effect.
    pub partially_completed => PartiallyCompleted,
    /// The other system has accepted it, and will say later how it ended.
    pub pending => Pending,
    /// It took effect, and another action has made up for that.
    pub compensated => Compensated,
    /// It took effect, and was undone.
    pub reversed => Reversed,
    pub(super) in_doubt => InDoubt,
    pub(super) running => Running,
}

/// One lending of a permit, as the ledger had it when this was read.
#[derive(Debug, Clone)]
pub struct Execution {
    /// Its id in the ledger.
    pub id: i64,
    /// The context that executed it.
    pub executor: String,
    /// The action's name.
    pub action: String,
    /// The action's business key.
    pub business_key: String,
    /// The key that an outside call was given.
    pub idempotency_key: String,
    /// Its [key for this try](super::OutsidePermit::try_key).
    pub try_key: String,
    /// The action's subject.
    pub subject: String,
    /// The proposal that asked for it.
    pub proposal: EventRef,
    /// The ruling that admitted it.
    pub ruling: EventRef,
    /// That ruling's signed record, which holds the signed proposal. It is empty if the database
    /// forgot the execution, and only its outcome was found again.
    pub ruling_record: Record,
    /// Where it stands.
    pub state: ExecutionState,
    /// What was last said of it.
    pub detail: String,
    /// The operator or resolver who last settled it, as `<kind>:<id>`.
    pub settled_by: Option<String>,
    /// When the permit was lent.
    pub started_at: DateTime<Utc>,
    /// When an outside call's time ran out. One in doubt can be settled only after this.
    pub deadline: DateTime<Utc>,
    pub(super) is_overdue: bool,
    pub(super) awaits_its_answer: bool,
    /// All that is known of it is that the database may have forgotten it.
    pub(super) is_forgotten: bool,
    /// The application's reservation for it stands.
    pub(super) is_reserved: bool,
    pub(super) failures_before: i64,
    pub(super) classification: Classification,
    pub(super) correlation_id: String,
}

/// What an execution is an execution of. Its ruling tells it from all others, as its id does not:
/// a database that has gone back in time gives that out again.
#[derive(Clone)]
pub(super) struct Intent {
    pub(super) business_key: String,
    pub(super) subject: String,
    pub(super) proposal: EventRef,
    pub(super) ruling: EventRef,
    pub(super) ruling_record: Record,
    pub(super) classification: Classification,
    pub(super) correlation_id: String,
    /// With none, the failures under its key are counted whenever it is read.
    pub(super) failures_before: Option<i64>,
    /// With none, it starts when it is written.
    pub(super) started_at: Option<DateTime<Utc>>,
}

/// Tells the tries under one ruling apart: a call that was not sent is followed by another.
pub(super) type TryId<'a> = (&'a EventRef, Option<DateTime<Utc>>);

/// As much as is known for certain of what an attempt was about.
#[derive(Default)]
pub(super) struct About {
    /// With the topic of the record that had it.
    pub(super) subject: Option<(String, String)>,
    pub(super) business_key: Option<String>,
    pub(super) proposal: Option<EventRef>,
    pub(super) ruling: Option<EventRef>,
}

impl Execution {
    /// How closely its proposal and its ruling are held.
    pub fn classification(&self) -> Classification {
        self.classification
    }

    /// Takes in a change that was written to its row.
    pub(super) fn set(&mut self, outcome: Outcome, settled_by: Option<String>) {
        (self.state, self.detail, self.settled_by) = (outcome.state, outcome.detail, settled_by);
        self.awaits_its_answer = self.state == ExecutionState::Running;
        self.is_forgotten = false;
    }

    /// Has an event follow its ruling, and be held as closely.
    pub(super) fn as_cause_of(&self, draft: Draft) -> Draft {
        let cause = Cause::new(self.ruling.id(), &self.correlation_id, &self.ruling_record);
        draft.follow(cause).classification(self.classification)
    }

    pub(super) fn about(&self) -> About {
        About {
            subject: Some((self.subject.clone(), self.ruling_record.topic().into())),
            business_key: Some(self.business_key.clone()),
            proposal: Some(self.proposal.clone()),
            ruling: Some(self.ruling.clone()),
        }
    }

    pub(super) fn try_id(&self) -> TryId<'_> {
        (&self.ruling, Some(self.started_at))
    }

    /// Whether it is the row of a later try than the one that was not sent.
    pub(super) fn follows(&self, unsent: TryId<'_>) -> bool {
        !self.is_forgotten && self.try_id() != unsent
    }

    pub(super) fn intent(&self) -> Intent {
        Intent {
            business_key: self.business_key.clone(),
            subject: self.subject.clone(),
            proposal: self.proposal.clone(),
            ruling: self.ruling.clone(),
            ruling_record: self.ruling_record.clone(),
            classification: self.classification,
            correlation_id: self.correlation_id.clone(),
            failures_before: Some(self.failures_before),
            started_at: Some(self.started_at),
        }
    }
}

impl Intent {
    pub(super) fn try_id(&self) -> TryId<'_> {
        (&self.ruling, self.started_at)
    }

    pub(super) fn about(&self) -> About {
        About {
            subject: Some((self.subject.clone(), self.ruling_record.topic().into())),
            business_key: Some(self.business_key.clone()),
            proposal: Some(self.proposal.clone()),
            ruling: Some(self.ruling.clone()),
        }
    }
}

impl About {
    pub(super) fn key(business_key: &str) -> Self {
        Self {
            business_key: Some(business_key.into()),
            ..Self::default()
        }
    }
}

pub(super) fn idempotency_key(executor: &str, action: &str, business_key: &str) -> String {
    stable_id(&["action", executor, action, business_key])
}

/// It counts failures and names no ruling, so a ledger that has gone back comes to the same keys again.
pub(super) fn try_key(idempotency_key: &str, failures_before: i64) -> String {
    match failures_before {
        0 => idempotency_key.into(),
        failures => stable_id(&["try", idempotency_key, &failures.to_string()]),
    }
}
