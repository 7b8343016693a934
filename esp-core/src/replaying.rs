//! The run-time guard on replay.
//!
//! Types keep a projection from being lent an outbox or a gate, but not from capturing one. So
//! while a replayed handler is being polled, everything that has a consequence refuses.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use crate::{Error, ErrorKind};

thread_local! {
    static REPLAYING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `handler` under the guard.
pub async fn in_replay<F: Future>(handler: F) -> F::Output {
    /// Restores the flag even if the handler panics.
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            REPLAYING.set(self.0);
        }
    }

    let mut handler = pin!(handler);
    poll_fn(|cx| {
        let _restore = Restore(REPLAYING.replace(true));
        handler.as_mut().poll(cx)
    })
    .await
}

/// Fails under the guard.
pub fn refuse_in_replay() -> Result<(), Error> {
    if REPLAYING.get() {
        let message = "this handler runs in a replay, which causes no consequence";
        return Err(Error::new(ErrorKind::Forbidden, message));
    }
    Ok(())
}
