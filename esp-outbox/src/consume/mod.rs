//! Taking events in: handlers, the consumer that runs them, its positions and its dead letters.

pub(crate) mod consumer;
pub(crate) mod dead_letters;
pub(crate) mod gate_step;
pub(crate) mod handler;
pub(crate) mod key_files;
pub(crate) mod patience;
pub(crate) mod positions;
pub(crate) mod savepoint;
