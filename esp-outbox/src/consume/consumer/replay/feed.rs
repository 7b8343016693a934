//! An excerpt of the log as deliveries: bounded, and counted.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use esp_core::Error;
use esp_core::transport::{Delivery, Excerpt, History, Progress, Range};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::consume::consumer::ConsumerState;
use crate::consume::consumer::holding::weigh;
use crate::store::database::Database;
use crate::telemetry::names;

/// How many bytes of records may be unfinished, with each counted as at least `LEAST_BYTES`.
const ROOM_BYTES: u32 = 32 << 20;
const LEAST_BYTES: u32 = 4 << 10;
const RECORDS_PER_REPORT: u64 = 500;

/// How far a replay has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayProgress {
    /// Records that are finished.
    pub done: u64,
    /// How many there are at most. The last report has the true number.
    pub total: u64,
}

pub(super) type OnProgress = Arc<dyn Fn(ReplayProgress) + Send + Sync>;

pub(super) struct Feed {
    excerpt: Excerpt,
    tally: Arc<Tally>,
}

struct Tally {
    done: AtomicU64,
    total: u64,
    report: OnProgress,
    failure: OnceLock<Error>,
}

/// A record's share of the room, which is freed when its delivery is dropped.
struct Ticket {
    tally: Arc<Tally>,
    _room: OwnedSemaphorePermit,
}

impl Progress for Ticket {
    fn finish(&self, _: i64) {
        let (done, total) = (self.tally.done.fetch_add(1, Relaxed) + 1, self.tally.total);
        if done.is_multiple_of(RECORDS_PER_REPORT) {
            (self.tally.report)(ReplayProgress { done, total });
        }
    }

    fn is_revoked(&self) -> bool {
        false
    }
}

pub(super) async fn open<Db: Database>(
    log: &dyn History,
    consumer: &ConsumerState<Db>,
    range: &Range,
    report: OnProgress,
) -> Result<Feed, Error> {
    let excerpt = log.read(&consumer.opener.topics(), range.bounds()).await?;
    if let Some(replay) = consumer
        .replaying
        .as_ref()
        .filter(|it| !it.only_retractions)
    {
        let (consumer, mode) = (replay.live_name.clone(), replay.mode.as_str());
        metrics::counter!(names::REPLAYS, "consumer" => consumer, "mode" => mode).increment(1);
    }
    let total = excerpt.offsets;
    report(ReplayProgress { done: 0, total });
    let tally = Arc::new(Tally {
        done: AtomicU64::new(0),
        total,
        report,
        failure: OnceLock::new(),
    });
    Ok(Feed { excerpt, tally })
}

impl Feed {
    /// Ends at the range's end, or at a failure, which [`finish`](Self::finish) then gives.
    pub(super) fn deliveries(&mut self) -> BoxStream<'static, Delivery> {
        let records = std::mem::replace(&mut self.excerpt.records, stream::empty().boxed());
        let room = Arc::new(Semaphore::new(ROOM_BYTES as usize));
        let next = |(mut records, room, tally): (
            BoxStream<'static, _>,
            Arc<Semaphore>,
            Arc<Tally>,
        )| async move {
            let read: Result<(_, esp_core::transport::Record), Error> = records.next().await?;
            let (position, record) = read.map_err(|error| tally.failure.set(error)).ok()?;
            let bytes = u32::try_from(weigh(&record).await)
                .unwrap_or(u32::MAX)
                .clamp(LEAST_BYTES, ROOM_BYTES);
            let ticket = Ticket {
                tally: Arc::clone(&tally),
                _room: Arc::clone(&room).acquire_many_owned(bytes).await.ok()?,
            };
            Some((
                Delivery::new(record, position, Arc::new(ticket)),
                (records, room, tally),
            ))
        };
        stream::unfold((records, room, Arc::clone(&self.tally)), next).boxed()
    }

    /// Gives the partitions that retention cut short.
    pub(super) fn finish(self) -> Result<Vec<(String, i32)>, Error> {
        if let Some(failure) = self.tally.failure.get() {
            return Err(failure.clone().during("the replay did not reach its end"));
        }
        let done = self.tally.done.load(Relaxed);
        (self.tally.report)(ReplayProgress { done, total: done });
        Ok(self.excerpt.cut_short)
    }
}
