//! The `process` span of one call of a handler.

use esp_core::__private::{messaging_span, trace};
use tracing::{Instrument, Span, field};

use super::ConsumerState;
use super::job::Job;
use crate::consume::handler::{HandlerError, Next};
use crate::store::database::Database;

/// As many as OpenTelemetry keeps by default.
const MAX_LINKS: usize = 128;

/// Runs `work`, which handles `jobs`, in their span.
pub(super) async fn process<'a, Db: Database, T>(
    consumer: &ConsumerState<Db>,
    jobs: impl ExactSizeIterator<Item = &'a Job>,
    work: impl Future<Output = Result<T, HandlerError>>,
) -> Result<T, HandlerError> {
    let span = span(consumer, jobs);
    let result = work.instrument(span.clone()).await;
    result.inspect_err(|error| match error.next {
        Next::Outage => trace::note_failure(&span, Next::Pause),
        next => trace::note_failure(&span, next),
    })
}

/// A span has one parent, so a batch has links. So has a replay, whose events' traces ended long ago.
fn span<'a, Db: Database>(
    consumer: &ConsumerState<Db>,
    jobs: impl ExactSizeIterator<Item = &'a Job>,
) -> Span {
    let (count, mut jobs) = (jobs.len(), jobs.peekable());
    let Some(first) = jobs.peek().copied() else {
        return Span::none();
    };
    let (record, position) = first.origin.record();
    let span = messaging_span!(
        "process",
        "consumer",
        record.topic(),
        messaging.consumer.group.name = consumer.name,
        messaging.batch.message_count = field::Empty
    );
    if span.is_disabled() {
        return span;
    }
    if count == 1 {
        trace::note_position(&span, position);
        span.record(
            "messaging.message.id",
            first.task.identity().map(|it| it.event.id()),
        );
    } else {
        span.record("messaging.batch.message_count", count as i64);
    }
    if count == 1 && consumer.replaying.is_none() {
        trace::set_parent(&span, trace::carried_by(record));
    } else {
        for job in jobs.take(MAX_LINKS) {
            trace::link(&span, trace::carried_by(job.origin.record().0));
        }
    }
    span
}
