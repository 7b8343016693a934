//! A time limit on a call to code that a user supplies, under any runtime.

use std::pin::pin;
use std::time::Duration;

use futures_timer::Delay;
use futures_util::future::{Either, select};

use crate::{Error, ErrorKind};

/// The timer would panic on a time that an `Instant` cannot hold.
const LONGEST: Duration = Duration::from_hours(365 * 24);

/// Drops `call` once `limit` has passed, and says that `callee` is unavailable.
pub(crate) async fn with_timeout<T>(
    limit: Duration,
    callee: &str,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    // A call that is ready at once, as a cached answer is, sets no timer and starts no timer thread.
    let timer = async { Delay::new(limit.min(LONGEST)).await };
    match select(pin!(call), pin!(timer)).await {
        Either::Left((answer, _)) => answer,
        Either::Right(_) => {
            let message = format!("{callee} did not answer in {limit:?}");
            Err(Error::new(ErrorKind::Unavailable, message))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_longest_limit_waits_and_the_shortest_takes_a_ready_answer() {
        let endless = with_timeout::<()>(Duration::MAX, "it", pending());
        assert!(endless.now_or_never().is_none());
        let ready = with_timeout(Duration::ZERO, "it", async { Ok(7) });
        assert!(matches!(ready.now_or_never(), Some(Ok(7))));
    }
}
