//! Turning deliveries and due dead letters into jobs.

use std::time::Instant;

use esp_core::__private::Unopened;
use esp_core::transport::Delivery;
use esp_core::{Reason, Refusal};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::time::sleep;

use super::counts::Ending;
use super::job::{Job, Origin, Task};
use super::{Shared, redrive};
use crate::backoff::Backoff;
use crate::database::Database;
use crate::patience;
use crate::telemetry::Trouble;

pub(super) fn live<'a, Db: Database>(
    consumer: &'a Shared<Db>,
    deliveries: BoxStream<'static, Delivery>,
) -> BoxStream<'a, Job> {
    deliveries
        .filter_map(|delivery| admit(consumer, delivery.arrived(), Origin::Live(delivery)))
        .boxed()
}

pub(super) fn redriven<Db: Database>(consumer: &Shared<Db>) -> BoxStream<'_, Job> {
    redrive::due(consumer)
        .filter_map(|origin| admit(consumer, Instant::now(), origin))
        .boxed()
}

/// Opens a record, waiting out the registry or the keyring if need be. Later records wait too,
/// which keeps order.
async fn admit<Db: Database>(
    consumer: &Shared<Db>,
    arrived: Instant,
    origin: Origin,
) -> Option<Job> {
    let mut failures = 0_u32;
    let task = loop {
        if origin.is_revoked() {
            break None;
        }
        let (record, position) = origin.record();
        let open = || consumer.opener.open(record, position);
        match patience::open(
            open,
            arrived,
            consumer.unless_hurried(consumer.tuning.schema_wait),
        )
        .await
        {
            Ok(opened) => {
                consumer.deprecations.heed_record(&consumer.name, record);
                break Some(Task::Handle(opened));
            }
            Err(Unopened::Skipped) if origin.letter().is_some() => {
                let detail = "this consumer has no handler for this type and version";
                break Some(Task::Bury(
                    None,
                    Refusal::new(Reason::UnsupportedVersion, detail),
                ));
            }
            Err(Unopened::Skipped) => {
                break None;
            }
            Err(Unopened::Unreadable(identity, refusal)) => {
                break Some(Task::Bury(Some(*identity), refusal));
            }
            Err(Unopened::Refused(refusal) | Unopened::Missing(refusal)) => {
                break Some(Task::Bury(None, refusal));
            }
            Err(Unopened::Unavailable(error)) => {
                tracing::warn!(
                    consumer = consumer.name,
                    "paused until a record can be opened: {error:#}"
                );
                failures = failures.saturating_add(1);
                consumer.health.set(Trouble::Lookup, true);
                sleep(Backoff::OUTAGE.after(failures)).await;
            }
        }
    };
    if failures > 0 {
        consumer.health.set(Trouble::Lookup, false);
    }
    let Some(task) = task else {
        // What is no longer ours stays unfinished, for its new owner.
        if !origin.is_revoked() {
            origin.finish(Ending::Skipped, consumer);
        }
        return None;
    };
    let job = Job::new(origin, task);
    match left_out_of_replay(consumer, &job) {
        Some(ending) => {
            job.origin.finish(ending, consumer);
            None
        }
        None => Some(job),
    }
}

fn left_out_of_replay<Db: Database>(consumer: &Shared<Db>, job: &Job) -> Option<Ending> {
    let replaying = consumer.replaying.as_ref()?;
    let key = String::from_utf8_lossy(job.origin.record().0.key().unwrap_or_default());
    if !replaying.range.includes(
        job.task
            .identity()
            .map_or(&key, |identity| &identity.subject),
    ) {
        return Some(Ending::Skipped);
    }
    let is_retraction =
        matches!(&job.task, Task::Handle(opened) if consumer.handlers[opened.route].retracts());
    if replaying.only_retractions && !is_retraction {
        return Some(Ending::Skipped);
    }
    let Task::Handle(opened) = &job.task else {
        return None;
    };
    // One that has a number must still move its subject's sequence on.
    (consumer.withholds(opened.route) && opened.identity.sequence.is_none())
        .then_some(Ending::Withheld)
}
