//! Rulings on proposals, and the outcomes of executing them.

mod condition;
mod execution;
mod outcome;
mod ruling;

pub use condition::Condition;
pub use execution::{ExecutionOutcome, ExecutionStatus, Settlement, Settles};
pub use outcome::{AdmissibilityOutcome, RulesOn};
pub use ruling::{Ruling, Verdict};
