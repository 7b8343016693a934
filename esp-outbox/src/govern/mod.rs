//! From a proposal to a consequence: the proposer, the ruler, and the gate with its ledger.

mod closeness;
pub mod gate;
pub mod proposer;
pub(crate) mod ruler;
