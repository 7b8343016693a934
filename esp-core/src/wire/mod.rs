//! Wire format 1: a CloudEvent in the Kafka binary mode. `docs/wire-format.md` is its reference.

mod attribute;
mod cloud_event;
pub(crate) mod framing;
pub(crate) mod json;
mod read;
mod refusal;
mod write;

pub(crate) use attribute::{Attribute, check_text};
pub(crate) use cloud_event::{CloudEvent, MediaType};
pub(crate) use read::read_metadata;
pub(crate) use refusal::Quoted;
pub use refusal::{Reason, Refusal};
pub(crate) use write::write_headers;
