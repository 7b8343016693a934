//! Plain records, and the two traits through which they leave and arrive.
//!
//! `esp-outbox` and `esp-kafka` meet here and nowhere else. Services need this module only to
//! look at raw records, or to bring a transport of their own.

mod headers;
mod publish;
mod receive;
mod record;

pub use headers::Headers;
pub use publish::Publish;
pub use receive::{Delivery, Progress, Receive};
pub use record::{Position, Record};
