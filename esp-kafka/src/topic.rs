//! Topic names.

use esp_core::{Error, ErrorKind};

const MAX_LENGTH: usize = 249;

/// Refuses, as `kind`, a name that no cluster can have.
///
/// Left to them, rdkafka would panic on a NUL, and librdkafka would take a leading `^` for a
/// pattern and subscribe to other people's topics.
pub(crate) fn check_name(name: &str, kind: ErrorKind) -> Result<(), Error> {
    if esp_core::__private::is_topic_name(name) {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_LENGTH).collect();
    let advice = "use letters, digits, `.`, `_` and `-`";
    let message = format!("{shown:?} is not a Kafka topic name: {advice}, {MAX_LENGTH} at most");
    Err(Error::new(kind, message))
}
