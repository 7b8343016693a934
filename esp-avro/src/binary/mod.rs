//! Avro's binary encoding, and the accounting that keeps reading in proportion to the input.

mod budget;
mod input;
mod output;
mod walk;

pub use input::Input;
pub use output::Output;
