//! Whether a handler is waiting for keys, so that a deadline which passes then is not held against its event.

use std::cell::Cell;

use futures_util::FutureExt;

tokio::task_local! {
    static IS_WAITING: Cell<bool>;
}

/// Also says whether `handler` gave up in the middle of a wait.
pub(crate) fn watching<F: Future>(handler: F) -> impl Future<Output = (F::Output, bool)> {
    let watched = handler.map(|output| (output, IS_WAITING.try_with(Cell::get) == Ok(true)));
    IS_WAITING.scope(Cell::new(false), watched)
}

/// If it is dropped unfinished, the mark stays.
pub(super) async fn waiting<T>(call: impl Future<Output = T>) -> T {
    mark(true);
    let answer = call.await;
    mark(false);
    answer
}

fn mark(is_waiting: bool) {
    IS_WAITING.try_with(|it| it.set(is_waiting)).ok();
}
