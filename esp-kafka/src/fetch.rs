//! Which errors of a fetching client end its reading.

use esp_core::{Error, ErrorKind};
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::client::{self, Context};

/// Passes an error that librdkafka gets over by itself. The context has already logged it.
pub(crate) fn judge<S: Send + Sync>(
    client: &Client<Context<S>>,
    error: &KafkaError,
) -> Result<(), Error> {
    if let Some((code, reason)) = client::fatal_error(client) {
        let kind = match code {
            Code::FencedInstanceId | Code::UnreleasedInstanceId => ErrorKind::Config,
            _ => ErrorKind::Unavailable,
        };
        return Err(Error::new(kind, "the Kafka consumer failed").caused_by(reason));
    }
    let (kind, message) = match error.rdkafka_error_code() {
        Some(Code::AutoOffsetReset) => (
            ErrorKind::Config,
            "a partition has no usable offset, and `auto.offset.reset` is `error`",
        ),
        // librdkafka may go on to the next batch, and the offset would pass this one.
        Some(Code::NotImplemented | Code::UnsupportedCompressionType) => (
            ErrorKind::Config,
            "this build cannot read a batch; if it is zstd, turn on esp-kafka's `zstd` feature",
        ),
        Some(Code::BadCompression | Code::BadMessage) => (
            ErrorKind::Unavailable,
            "a batch arrived damaged, and going on would skip its records",
        ),
        _ => return Ok(()),
    };
    let detail = client.context().recent_trouble();
    Err(Error::new(kind, message).caused_by(detail.unwrap_or_else(|| error.to_string())))
}
