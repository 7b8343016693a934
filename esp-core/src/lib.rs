//! Governed enterprise events: contracts, envelopes and the wire format.

mod error;
pub mod transport;

pub use error::{Error, ErrorKind};
