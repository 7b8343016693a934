//! Plain records, and the traits through which they leave, arrive and are read again.
//!
//! `esp-outbox` and `esp-kafka` meet here and nowhere else. Services need this module only to
//! look at raw records, or to bring a transport of their own.

mod headers;
pub(crate) mod history;
pub(crate) mod positions;
mod publish;
mod receive;
mod record;

pub use headers::Headers;
pub use history::{Bounds, Excerpt, History, Range};
pub use positions::Positions;
pub use publish::Publish;
pub use receive::{Delivery, Progress, Receive};
pub use record::{Position, Record};
