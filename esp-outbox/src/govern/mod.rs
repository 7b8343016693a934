//! From a proposal to a consequence: the ruler, and the gate with its ledger.

mod closeness;
pub mod gate;
pub(crate) mod ruler;
