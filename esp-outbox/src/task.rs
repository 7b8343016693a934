//! Work on another core.

use futures_util::FutureExt;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

/// Does work in a task of its own, which ends if the future is dropped.
pub(crate) fn spawn_scoped<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    AbortOnDropHandle::new(tokio::spawn(work)).then(async |ended| {
        match ended.map_err(JoinError::try_into_panic) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => std::future::pending().await,
        }
    })
}
