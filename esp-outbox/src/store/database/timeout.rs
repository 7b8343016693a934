//! The limit on how long we wait for the database.

use std::time::Duration;

use esp_core::{Error, ErrorKind};
use tokio::time::timeout;

use super::fault;

/// How long one of our own statements may take.
pub(crate) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(15);

/// Waits for the database, but not for ever.
pub(crate) async fn with_timeout<T>(
    call: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, Error> {
    let silent = |_| {
        Error::new(
            ErrorKind::Unavailable,
            format!(
                "the database did not answer in {STATEMENT_TIMEOUT:?}; it may be out of reach, or a table locked"
            ),
        )
    };
    timeout(STATEMENT_TIMEOUT, call)
        .await
        .map_err(silent)?
        .map_err(fault)
}
