//! Wire format 1: a CloudEvent in the Kafka binary mode. `docs/reference/wire-format.md` is its reference.

mod attribute;
mod cloud_event;
mod foreign;
pub(crate) mod framing;
pub(crate) mod glue;
pub(crate) mod json;
mod read;
mod timestamp;
mod write;

pub use attribute::check_text;
pub(crate) use attribute::{Attribute, MAX_TEXT_BYTES, check_new_text};
pub(crate) use cloud_event::{CloudEvent, MediaType, members};
pub(crate) use foreign::envelope;
pub(crate) use read::read_metadata;
pub(crate) use write::write_headers;

pub(crate) use crate::refusal::{Quoted, Reason, Refusal};
pub use read::read_version;
pub use timestamp::read as read_timestamp;
