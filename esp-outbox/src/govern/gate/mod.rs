//! The gate: the only way from a proposal to a consequence.
//!
//! A [`Gate`] guards one action for the context that executes it. It takes a signed ruling, and
//! lends a [`Permit`] or an [`OutsidePermit`] only if all of this holds: the ruling and the
//! proposal inside it verify; the ruler is trusted and is not the proposer; the verdict is
//! admissible and every condition is known and met; neither has expired; the executor's own
//! re-check passes; and the ledger has no execution under the action's business key.

// `prepare` makes a case of a record, with no database. `decide` takes cases through the ledger in
// a transaction, which is a consumer's (`step`) or one of its own (`submit`). `execute` runs the
// application's code there, and `outside` after the commit. Whenever an execution changes, `holds`
// moves its budgets and its reservation with it, and `ends` tells the proposer.

#[macro_use]
mod filter;

mod attempts;
mod barrier;
mod budget;
mod builder;
mod calls;
mod case;
mod conclude;
mod decide;
mod decision;
mod denial;
mod ends;
mod entry;
mod execute;
mod execution;
mod grounds;
mod handle;
mod holds;
mod input;
mod later;
mod ledger;
#[cfg(test)]
mod model;
mod outside;
mod permit;
mod prepare;
mod recovery;
mod rules;
mod savepoint;
mod settle;
mod state;
mod step;
mod submit;
mod unsent;

pub use attempts::Attempt;
pub use budget::{Balance, Budget, Calendar};
pub use builder::GateBuilder;
pub(crate) use case::detail_for_caller;
pub use decision::Ending;
pub use denial::Denial;
pub use execution::{Execution, ExecutionState, Outcome};
pub use filter::LedgerFilter;
pub use grounds::Grounds;
pub use handle::Gate;
pub use permit::{Check, Execute, OutsidePermit, Permit, Settling};
pub use settle::Resolver;
use state::GateState;
