//! Turning deliveries and due dead letters into jobs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use esp_core::__private::{Opened, Opener, Unopened};
use esp_core::transport::Delivery;
use esp_core::{Reason, Refusal};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::counts::Disposition;
use super::job::{Job, Origin, Task};
use super::replicas::HandledBy;
use super::{ConsumerState, redrive};
use crate::backoff::Backoff;
use crate::consume::dead_letters::DeadLetter;
use crate::consume::handler::Erased;
use crate::consume::patience;
use crate::store::database::Database;
use crate::task::spawn_scoped;
use crate::telemetry::Trouble;

/// How many records one task verifies. That is a few milliseconds of work.
const CHUNK: usize = 64;

/// The jobs of `deliveries`, in order. Signatures are checked ahead, on every core.
pub(super) fn live<'a, Db: Database>(
    consumer: &'a ConsumerState<Db>,
    deliveries: BoxStream<'static, Delivery>,
) -> BoxStream<'a, Job> {
    let admit = |(delivery, opened)| admit(consumer, Origin::Live(delivery), opened);
    if !consumer.opener.verifies() {
        return deliveries
            .filter_map(move |delivery| admit((delivery, None)))
            .boxed();
    }
    let cores = Handle::try_current().map_or(1, |runtime| runtime.metrics().num_workers());
    (deliveries.ready_chunks(CHUNK))
        .map(|chunk| spawn_scoped(open_ahead(Arc::clone(&consumer.opener), chunk)))
        .buffered(cores * 2)
        .flat_map(stream::iter)
        .filter_map(admit)
        .boxed()
}

/// Opens the records that open at the first try. Whatever has to be waited for or refused is left
/// to [`admit`], which goes in order.
async fn open_ahead(opener: Arc<Opener>, chunk: Vec<Delivery>) -> Vec<(Delivery, Option<Opened>)> {
    let (mut ahead, mut is_stuck) = (Vec::with_capacity(chunk.len()), false);
    for delivery in chunk {
        let mut opened = None;
        if !is_stuck && !delivery.is_revoked() {
            let open = || opener.open(delivery.record(), delivery.position());
            match patience::open(open, delivery.arrived(), Duration::ZERO).await {
                Ok(first_try) => opened = Some(first_try),
                Err(unopened) => {
                    is_stuck = matches!(unopened, Unopened::Missing(_) | Unopened::Unavailable(_))
                }
            }
        }
        ahead.push((delivery, opened));
    }
    ahead
}

pub(super) fn redriven<Db: Database>(consumer: &ConsumerState<Db>) -> BoxStream<'_, Job> {
    redrive::due(consumer)
        .filter_map(|origin| admit(consumer, origin, None))
        .boxed()
}

/// Tells a dead letter that waits for another replica from one that is merely held.
const LEFT_TO_ANOTHER: &str = "it waits for a replica that has a handler for its type";

/// What is to become of a record.
enum Admission {
    Run(Task),
    Skip,
    /// It is a dead letter that another replica will run.
    Leave,
    Wait(Trouble, String),
}

/// Opens a record, waiting out the registry or the keyring if need be. Later records wait too,
/// which keeps order.
async fn admit<Db: Database>(
    consumer: &ConsumerState<Db>,
    origin: Origin,
    mut opened: Option<Opened>,
) -> Option<Job> {
    let (arrived, mut failures, mut waiting) = (origin.arrived(), 0_u32, None);
    let task = loop {
        // What is no longer ours stays unfinished, for its new owner.
        if origin.is_revoked() {
            return None;
        }
        match open(consumer, &origin, arrived, opened.take()).await {
            Admission::Run(task) => break task,
            Admission::Leave => return None,
            Admission::Skip => {
                origin.finish(Disposition::Skipped, consumer);
                return None;
            }
            Admission::Wait(trouble, why) => {
                tracing::warn!(
                    consumer = consumer.name,
                    "paused until a record can be opened: {why}"
                );
                waiting.get_or_insert_with(|| {
                    (
                        consumer.health.during(trouble),
                        consumer.pauses.begin(origin.record(), why),
                    )
                });
                failures = failures.saturating_add(1);
                sleep(Backoff::OUTAGE.after(failures)).await;
            }
        }
    };
    let job = Job::new(origin, task, consumer);
    match left_out_of_replay(consumer, &job) {
        Some(ending) => {
            job.origin.finish(ending, consumer);
            None
        }
        None => Some(job),
    }
}

async fn open<Db: Database>(
    consumer: &ConsumerState<Db>,
    origin: &Origin,
    arrived: Instant,
    ahead: Option<Opened>,
) -> Admission {
    let (record, position) = origin.record();
    let wait = consumer.unless_hurried(consumer.tuning.schema_wait);
    let opened = match ahead {
        Some(opened) => Ok(opened),
        None => patience::open(|| consumer.opener.open(record, position), arrived, wait).await,
    };
    let passing = match opened {
        Ok(opened) => {
            consumer.deprecations.heed_record(&consumer.name, record);
            if !matches!(consumer.handlers[opened.route], Erased::Passing) {
                return Admission::Run(Task::Handle(opened));
            }
            Some(opened)
        }
        Err(Unopened::Skipped) => None,
        Err(unopened) => return refuse(unopened),
    };
    // Boxed, so that the records which have a handler do not carry this future about.
    match Box::pin(consumer.handler_of(record, arrived)).await {
        Ok(handler) => without_handler(origin.letter(), handler, passing),
        Err(unopened) => refuse(unopened),
    }
}

/// `passing` is there if the record only moves its subject's sequence on.
fn without_handler(
    letter: Option<&DeadLetter>,
    handler: HandledBy,
    passing: Option<Opened>,
) -> Admission {
    let was_left = letter.is_some_and(|letter| letter.refusal.detail() == LEFT_TO_ANOTHER);
    match (handler, passing) {
        (HandledBy::Elsewhere(_), _) if letter.is_some_and(|it| it.event.is_some()) => {
            Admission::Leave
        }
        (HandledBy::Elsewhere(Some(identity)), _) => {
            let left = Refusal::new(Reason::Held, LEFT_TO_ANOTHER);
            Admission::Run(Task::Bury(Some(identity), left))
        }
        (HandledBy::Elsewhere(None), _) if letter.is_some() => Admission::Leave,
        // With no subject to hold back, only waiting keeps it in order.
        (HandledBy::Elsewhere(None), _) => {
            let why = "only another replica has a handler for its type: finish the deploy";
            Admission::Wait(Trouble::OtherReplica, why.into())
        }
        (HandledBy::Nobody, Some(opened)) if !was_left => Admission::Run(Task::Handle(opened)),
        (HandledBy::Nobody, _) if letter.is_some() => {
            let detail =
                "no running replica of this consumer has a handler for this type and version";
            Admission::Run(Task::Bury(
                None,
                Refusal::new(Reason::UnsupportedVersion, detail),
            ))
        }
        (HandledBy::Nobody, _) => Admission::Skip,
    }
}

fn refuse(unopened: Unopened) -> Admission {
    match unopened {
        Unopened::Skipped => Admission::Skip,
        Unopened::Unreadable(identity, refusal) => {
            Admission::Run(Task::Bury(Some(*identity), refusal))
        }
        Unopened::Refused(refusal) | Unopened::Missing(refusal) => {
            Admission::Run(Task::Bury(None, refusal))
        }
        Unopened::Unavailable(error) => Admission::Wait(Trouble::Lookup, format!("{error:#}")),
    }
}

fn left_out_of_replay<Db: Database>(
    consumer: &ConsumerState<Db>,
    job: &Job,
) -> Option<Disposition> {
    let replaying = consumer.replaying.as_ref()?;
    let key = String::from_utf8_lossy(job.origin.record().0.key().unwrap_or_default());
    if !replaying.range.includes(
        job.task
            .identity()
            .map_or(&key, |identity| &identity.subject),
    ) {
        return Some(Disposition::Skipped);
    }
    let is_retraction =
        matches!(&job.task, Task::Handle(opened) if consumer.handlers[opened.route].retracts());
    if replaying.only_retractions && !is_retraction {
        return Some(Disposition::Skipped);
    }
    let Task::Handle(opened) = &job.task else {
        return None;
    };
    // One that has a number must still move its subject's sequence on.
    (consumer.withholds(opened.route) && opened.identity.sequence.is_none())
        .then_some(Disposition::Withheld)
}
