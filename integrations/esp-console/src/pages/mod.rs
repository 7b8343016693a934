//! The pages. All but the approvals are for viewers, which `guard` has checked.

pub(crate) mod approval;
pub(crate) mod approvals;
pub(crate) mod dead_letters;
pub(crate) mod denials;
pub(crate) mod execution;
pub(crate) mod executions;
pub(crate) mod interventions;
pub(crate) mod overview;
pub(crate) mod parked;
pub(crate) mod remedies;
pub(crate) mod timeline;
pub(crate) mod timers;
pub(crate) mod trace;

use serde::Deserialize;

/// Where a list goes on.
#[derive(Deserialize)]
pub(crate) struct After {
    after: Option<i64>,
}
