//! What to look for in the ledger and among the denials.

use super::ExecutionState;
use crate::store::database::{Arg, Sql};
use crate::store::page::Page;

/// Which [executions](crate::Outbox::ledger) or [denials](crate::Outbox::denials) to list. All that is set must
/// hold. The default is everything, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct LedgerFilter {
    action: Option<String>,
    pub(super) key: Option<String>,
    pub(super) proposal: Option<String>,
    pub(super) subject: Option<String>,
    pub(super) states: Vec<ExecutionState>,
    pub(super) is_newest_first: bool,
}

impl LedgerFilter {
    /// Only those of the action with this name.
    pub fn action(mut self, name: impl Into<String>) -> Self {
        self.action = Some(name.into());
        self
    }

    /// Only those under this business key.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Only those of the proposal with this id.
    pub fn proposal(mut self, id: impl Into<String>) -> Self {
        self.proposal = Some(id.into());
        self
    }

    /// Only the executions on this subject. No denial has one.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subject = Some(subject.into());
        self
    }

    /// Only the executions in one of these states. No denial has one.
    pub fn states(mut self, states: impl IntoIterator<Item = ExecutionState>) -> Self {
        self.states = states.into_iter().collect();
        self
    }

    /// Turns the order round, so that [`Page::after`] goes on to lower ids.
    pub fn newest_first(mut self) -> Self {
        self.is_newest_first = true;
        self
    }

    /// Picks one of [`both_ways`], and gives its first five arguments.
    pub(super) fn statement<'a>(
        &'a self,
        ways: &'a [Sql; 2],
        page: Page,
    ) -> (&'a Sql, Vec<Arg<'a>>) {
        let start = if self.is_newest_first {
            page.before()
        } else {
            page.after
        };
        let texts = [&self.action, &self.key, &self.proposal].map(|it| it.as_deref().into());
        let args = [start.into(), page.size.into()].into_iter().chain(texts);
        (&ways[usize::from(self.is_newest_first)], args.collect())
    }
}

/// Ends a listing with a filter's conditions, once for each order. SQLite takes no index for a condition that
/// may be turned off, so the listing should repeat the one that is to lead.
macro_rules! both_ways {
    ($($part:tt)+) => {
        [
            sql!($($part)+ SEARCHED "AND id > $1 ORDER BY id LIMIT $2"),
            sql!($($part)+ SEARCHED "AND id < $1 ORDER BY id DESC LIMIT $2"),
        ]
    };
}

crate::store::database::fragment!(
    SEARCHED = "AND ($3 IS NULL OR action = $3) AND ($4 IS NULL OR business_key = $4) AND ($5 IS NULL OR proposal_id = $5)"
);
