//! Erasing a person: their key, and the stored bytes of their subjects.

pub(crate) mod eraser;
pub(crate) mod report;
pub(crate) mod request;
mod rows;
mod timers;
