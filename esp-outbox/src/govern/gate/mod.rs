//! The gate: the only way from a proposal to a consequence.
//!
//! A [`Gate`] guards one action for the context that executes it. It takes a signed ruling, and
//! lends a [`Permit`] or an [`OutsidePermit`] only if all of this holds: the ruling and the
//! proposal inside it verify; the ruler is trusted and is not the proposer; the verdict is
//! admissible and every condition is known and met; neither has expired; the executor's own
//! re-check passes; and the ledger has no execution under the action's business key.

// `prepare` makes a case of a record, with no database. `decide` takes cases through the ledger in
// a transaction, which is a consumer's (`step`) or one of its own (`submit`). `execute` runs the
// application's code there, and `outside` after the commit.

mod attempts;
mod builder;
mod calls;
mod case;
mod decide;
mod decision;
mod denial;
mod execute;
mod execution;
mod handle;
mod input;
mod ledger;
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

pub use attempts::Attempt;
pub use builder::GateBuilder;
pub use decision::Ending;
pub use denial::Denial;
pub use execution::{Execution, ExecutionState, Outcome};
pub use handle::Gate;
pub use permit::{Check, Execute, OutsidePermit, Permit};
pub use settle::Resolver;
use state::GateState;
