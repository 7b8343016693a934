//! Polling for timers that are due.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use esp_core::Error;
use futures_util::future::{join, join_all};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::table::TimerRow;
use crate::backoff::Backoff;
use crate::publish::outbox::Outbox;
use crate::store::database::Database;

const POLL: Duration = Duration::from_millis(250);

/// What one part of a process does with the timers of its kinds.
#[async_trait]
pub(crate) trait TimerWork: Send + Sync {
    async fn claim(&self) -> Result<Vec<TimerRow>, Error>;

    /// Whatever it leaves in the table is claimed again when its lease ends.
    async fn fire(&self, due: Vec<TimerRow>) -> Result<(), Error>;

    /// Whether a shutdown waits for `fire`.
    fn must_finish(&self) -> bool {
        false
    }
}

/// It is not exported, so only this crate can implement [`SetsTimers`].
pub trait Sealed {}

/// Something that sets timers, and must be there to act on them: a [`Producer`](esp_core::Producer),
/// a [`Ruler`](crate::Ruler) or a [`Gate`](crate::gate::Gate). It is sealed.
pub trait SetsTimers<Db: Database>: Sealed {
    #[doc(hidden)]
    fn timer_jobs(&self, outbox: &Outbox<Db>) -> TimerJobs;
}

/// The work that a relay or a consumer does on timers.
#[derive(Clone, Default)]
pub struct TimerJobs(pub(crate) Vec<Arc<dyn TimerWork>>);

impl TimerJobs {
    /// For the testkit. Says whether any was due.
    pub async fn fire_due(&self) -> Result<bool, Error> {
        let mut has_fired = false;
        for work in &self.0 {
            let due = work.claim().await?;
            if !due.is_empty() {
                has_fired = true;
                work.fire(due).await?;
            }
        }
        Ok(has_fired)
    }

    /// Fires timers until `stop` is cancelled, or `main` ends. That is boxed, for it is large and
    /// would be held more than once.
    pub(crate) async fn beside<T>(
        &self,
        stop: &CancellationToken,
        main: Pin<Box<impl Future<Output = T>>>,
    ) -> T {
        let main = async {
            let _stop = stop.clone().drop_guard();
            main.await
        };
        let firing = Vec::from_iter(self.0.iter().map(|work| keep_firing(&**work, stop)));
        join(main, join_all(firing)).await.0
    }
}

async fn keep_firing(work: &dyn TimerWork, stop: &CancellationToken) {
    let mut failures = 0_u32;
    while let Some(claimed) = stop.run_until_cancelled(work.claim()).await {
        let fired = match claimed {
            Ok(due) if due.is_empty() => Ok(POLL),
            Ok(due) if work.must_finish() => work.fire(due).await.map(|()| Duration::ZERO),
            Ok(due) => {
                (stop.run_until_cancelled(work.fire(due)).await.transpose()).map(|_| Duration::ZERO)
            }
            Err(error) => Err(error),
        };
        failures = if fired.is_ok() {
            0
        } else {
            failures.saturating_add(1)
        };
        let rest = fired.unwrap_or_else(|error| {
            tracing::warn!("cannot fire timers: {error:#}");
            Backoff::OUTAGE.after(failures)
        });
        stop.run_until_cancelled(sleep(rest)).await;
    }
}

impl fmt::Debug for TimerJobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerJobs").finish_non_exhaustive()
    }
}
