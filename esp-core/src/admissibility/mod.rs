//! Rulings on proposals, and what comes of them.

mod approval;
mod condition;
mod end;
mod execution;
mod outcome;
mod ruling;
mod terms;

pub use approval::{Approval, Person, Quorum};
pub use condition::Condition;
pub use end::{End, EndReport, Ends, ProposalEnd};
pub use execution::{ExecutionOutcome, ExecutionStatus, Settlement, Settles};
pub use outcome::{AdmissibilityOutcome, RulesOn};
pub use ruling::{Ruling, Verdict};
pub use terms::ApprovalTerms;
