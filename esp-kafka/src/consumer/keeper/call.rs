//! Having the runtime do something for the polling thread, which must not wait for it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tracing::Instrument;

/// Work that is under way. Dropping this abandons it.
pub(super) struct Call<T> {
    answer: Receiver<Result<T, Error>>,
    task: AbortHandle,
}

impl<T: Send + 'static> Call<T> {
    pub(super) fn start(
        runtime: &Handle,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Self {
        let (done, answer) = mpsc::channel();
        let task = runtime.spawn(async move { drop(done.send(work.await)) }.in_current_span());
        let task = task.abort_handle();
        Self { answer, task }
    }

    /// The answer, if it comes within `wait`.
    pub(super) fn answer(&self, wait: Duration) -> Option<Result<T, Error>> {
        match self.answer.recv_timeout(wait) {
            Ok(answer) => Some(answer),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(Error::new(ErrorKind::Unavailable, "its task was lost")))
            }
        }
    }
}

impl<T> Drop for Call<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
