//! The way out.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Position, Record};
use crate::Error;

/// Something that writes records to a log. `esp_kafka::Publisher` is the real one.
#[async_trait]
pub trait Publish: Send + Sync + 'static {
    /// Writes one record, to the partition that its key picks.
    ///
    /// `Ok` means that the log holds the record durably: the caller may forget it. Thousands of
    /// calls may be in progress at once, and they promise no order among themselves; for order,
    /// wait for one before making the next. Every call ends in bounded time.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) means that this record was not written and never
    /// will be, for example because it is too large. After any other error, and after the future
    /// is dropped, the record may or may not be in the log. Repeating the call is safe, and may
    /// write a second copy.
    async fn publish(&self, record: &Record) -> Result<Position, Error>;
}

#[async_trait]
impl<P: Publish + ?Sized> Publish for Arc<P> {
    async fn publish(&self, record: &Record) -> Result<Position, Error> {
        (**self).publish(record).await
    }
}
