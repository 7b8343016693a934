//! Calling the application's code.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::HandlerError;
use crate::keys::waiting::watching;

/// Runs a handler within its deadline, and contains its panic. The panic's message may quote a
/// sensitive value, so it is left to the process's panic hook.
pub(crate) async fn guard<T>(
    deadline: Duration,
    handler: impl Future<Output = Result<T, HandlerError>>,
) -> Result<T, HandlerError> {
    match watching(timeout(deadline, AssertUnwindSafe(handler).catch_unwind())).await {
        (Ok(Ok(result)), _) => result,
        (Ok(Err(_)), _) => Err(HandlerError::retry("the handler panicked")),
        (Err(_), true) => Err(HandlerError::pause(format!(
            "the keys of personal data did not come within the deadline of {deadline:?}"
        ))),
        (Err(_), false) => Err(HandlerError::retry(format!(
            "the handler outlasted its deadline of {deadline:?}"
        ))),
    }
}
