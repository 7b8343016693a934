//! The arguments that the ledger's statements share.

use esp_core::{Action, EventRef};

use crate::store::database::{Arg, Column, fragment};

// Only the last execution under a key can be one that has not failed.
fragment!(FAILURES_BEFORE =
    "coalesce(failures_before, (SELECT count(*) FILTER (WHERE o.executor = esp_executions.executor"
    "AND o.action = esp_executions.action AND o.state = 'failed'"
    "AND (esp_executions.state <> 'failed' OR o.id < esp_executions.id))"
    "FROM esp_executions o WHERE o.business_key = esp_executions.business_key))"
);

/// `args`, behind the executor and the action.
pub(in crate::govern::gate) fn scoped<'a, A: Action>(
    args: impl IntoIterator<Item = Arg<'a>>,
) -> Vec<Arg<'a>> {
    let scope = [A::CONTRACT.executor().name(), A::CONTRACT.name()];
    scope.into_iter().map(Into::into).chain(args).collect()
}

pub(in crate::govern::gate) fn reference(event: Option<&EventRef>) -> [Arg<'_>; 2] {
    [
        event.map(EventRef::source).into(),
        event.map(EventRef::id).into(),
    ]
}

/// The sources of `events`, and their ids.
pub(super) fn references<'a>(
    events: impl Iterator<Item = Option<&'a EventRef>>,
) -> [Column<'a>; 2] {
    let (sources, ids) = events
        .map(|it| (it.map(EventRef::source), it.map(EventRef::id)))
        .unzip();
    [Column::NullableText(sources), Column::NullableText(ids)]
}
