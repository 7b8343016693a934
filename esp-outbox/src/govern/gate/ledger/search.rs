//! Searching the executions of every gate.

use std::cmp::Reverse;

use esp_core::Error;

use super::read::read;
use crate::govern::gate::{Execution, ExecutionState, LedgerFilter};
use crate::publish::outbox::Outbox;
use crate::store::database::{Database, Planning, Sql, sql};
use crate::store::page::Page;

macro_rules! led_by {
    ($lead:literal) => {
        &both_ways!(
            "SELECT" EXECUTION_COLUMNS "FROM esp_executions WHERE" $lead "AND ($6 IS NULL OR subject = $6)"
            "AND ($7 IS NULL OR state = $7) AND ($8 IS NULL OR (deadline <=" NOW ") = ($8 = 1))"
        )
    };
}

impl<Db: Database> Outbox<Db> {
    /// Searches the executions of every gate.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn ledger(&self, filter: &LedgerFilter, page: Page) -> Result<Vec<Execution>, Error> {
        // Each stored state is listed by itself, since its index has only that one in order.
        let mut stored = Vec::from_iter(filter.states.is_empty().then_some((None, None)));
        for &state in &filter.states {
            stored.push((
                Some(state),
                (state == ExecutionState::Running).then_some(false),
            ));
            stored.extend(
                (state == ExecutionState::InDoubt)
                    .then_some((Some(ExecutionState::Running), Some(true))),
            );
        }
        let mut found = Vec::new();
        for (state, is_overdue) in stored {
            let ways: &[Sql; 2] = match state {
                _ if filter.key.is_some() => led_by!("business_key = $4"),
                _ if filter.proposal.is_some() => led_by!("proposal_id = $5"),
                _ if filter.subject.is_some() => led_by!("subject = $6"),
                None | Some(ExecutionState::Committed) => led_by!("true"),
                Some(_) => led_by!("state = $7 AND state <> 'committed'"),
            };
            let (list, mut args) = filter.statement(ways, page);
            args.extend([
                filter.subject.as_deref().into(),
                state.map(ExecutionState::as_str).into(),
                is_overdue.map(i64::from).into(),
            ]);
            found.extend(
                list.list_with(Planning::Afresh, self.pool(), &args, read::<Db>)
                    .await?,
            );
        }
        match filter.is_newest_first {
            true => found.sort_by_key(|it| Reverse(it.id)),
            false => found.sort_by_key(|it| it.id),
        }
        found.dedup_by_key(|it| it.id);
        found.truncate(page.size);
        Ok(found)
    }
}
