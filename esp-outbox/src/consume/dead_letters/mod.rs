//! Dead letters: records that a consumer kept from its handlers, or that they failed on.

#[macro_use]
mod letter;
pub(crate) mod causes;
mod operator;
pub(crate) mod queue;

pub use letter::DeadLetter;
