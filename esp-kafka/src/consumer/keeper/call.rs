//! Having the runtime do something for the polling thread, which must not wait for it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use esp_core::{Error, ErrorKind};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tracing::Instrument;

/// Work that is under way, and gives an answer `A` for each question `Q`. Dropping this abandons it.
pub(super) struct Call<Q, A> {
    questions: Vec<Q>,
    answers: Receiver<Result<Vec<A>, Error>>,
    task: AbortHandle,
}

impl<Q, A: Send + 'static> Call<Q, A> {
    pub(super) fn start(
        runtime: &Handle,
        questions: Vec<Q>,
        work: impl Future<Output = Result<Vec<A>, Error>> + Send + 'static,
    ) -> Self {
        let (done, answers) = mpsc::channel();
        let task = runtime.spawn(async move { drop(done.send(work.await)) }.in_current_span());
        let task = task.abort_handle();
        Self {
            questions,
            answers,
            task,
        }
    }

    /// Takes the call out of `slot` if it ends within `wait`.
    pub(super) fn take(
        slot: &mut Option<Self>,
        wait: Duration,
    ) -> Option<Result<Vec<(Q, A)>, Error>> {
        let answers = match slot.as_ref()?.answers.recv_timeout(wait) {
            Ok(answers) => answers,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::new(ErrorKind::Unavailable, "its task was lost"))
            }
        };
        let questions = std::mem::take(&mut slot.take()?.questions);
        Some(answers.map(|answers| questions.into_iter().zip(answers).collect()))
    }
}

impl<Q, A> Drop for Call<Q, A> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
