//! Turning deliveries and due dead letters into jobs.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::__private::Unopened;
use esp_core::transport::Delivery;
use esp_core::{Reason, Refusal};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::counts::Ending;
use super::job::{Job, Origin, Task};
use crate::backoff::Backoff;
use crate::database::Database;
use crate::dead_letters::queue;

const MAX_DEAD_LETTERS_IN_HAND: usize = 32;
const REDRIVE_POLL: Duration = Duration::from_secs(1);

pub(super) fn live<'a, Db: Database>(
    consumer: &'a Shared<Db>,
    deliveries: BoxStream<'static, Delivery>,
) -> BoxStream<'a, Job> {
    deliveries
        .filter_map(|delivery| admit(consumer, delivery.arrived(), Origin::Live(delivery)))
        .boxed()
}

pub(super) fn redriven<Db: Database>(consumer: &Shared<Db>) -> BoxStream<'_, Job> {
    let room = Arc::new(Semaphore::new(MAX_DEAD_LETTERS_IN_HAND));
    let due = stream::unfold(room, move |room| async move {
        let permit = Arc::clone(&room).acquire_owned().await.ok()?;
        loop {
            match queue::next_due(consumer.outbox.pool(), &consumer.name).await {
                Ok(Some(letter)) => return Some((Origin::Stored(letter.into(), permit), room)),
                Ok(None) => {}
                Err(error) => tracing::debug!("cannot look for redriven dead letters: {error:#}"),
            }
            drop(timeout(REDRIVE_POLL, consumer.letter_due.notified()).await);
        }
    });
    due.filter_map(|origin| admit(consumer, Instant::now(), origin))
        .boxed()
}

/// Opens a record, waiting out the registry if need be. Later records wait too, which keeps order.
///
/// The wait for a missing schema counts from the record's arrival, so a run of such records waits
/// once, not once each.
async fn admit<Db: Database>(
    consumer: &Shared<Db>,
    arrived: Instant,
    origin: Origin,
) -> Option<Job> {
    let mut failures = 0_u32;
    let task = loop {
        if origin.is_revoked() {
            return None;
        }
        let (record, position) = origin.record();
        let opened = AssertUnwindSafe(consumer.opener.open(record, position))
            .catch_unwind()
            .await;
        let opened = opened.unwrap_or_else(|_| {
            let detail = "an upcaster, a `Deserialize` or an `identify` panicked on it";
            Err(Refusal::new(Reason::Rejected, detail).into())
        });
        let patience = consumer
            .tuning
            .schema_wait
            .saturating_sub(arrived.elapsed());
        failures = failures.saturating_add(1);
        match opened {
            Ok(opened) => break Task::Handle(opened),
            Err(Unopened::Skipped) if origin.letter().is_some() => {
                let detail = "this consumer has no handler for it";
                break Task::Bury(None, Refusal::new(Reason::Rejected, detail));
            }
            Err(Unopened::Skipped) => {
                origin.finish(Ending::Skipped, consumer);
                return None;
            }
            Err(Unopened::Unreadable(identity, refusal)) => {
                break Task::Bury(Some(*identity), refusal);
            }
            Err(Unopened::Missing(_)) if !patience.is_zero() => {
                sleep(Backoff::OUTAGE.after(failures).min(patience)).await;
            }
            Err(Unopened::Refused(refusal) | Unopened::Missing(refusal)) => {
                break Task::Bury(None, refusal);
            }
            Err(Unopened::Unavailable(error)) => {
                tracing::warn!(
                    consumer = consumer.name,
                    "paused until a record can be opened: {error:#}"
                );
                sleep(Backoff::OUTAGE.after(failures)).await;
            }
        }
    };
    Some(Job::new(origin, task))
}
