//! Deciding what follows a failure.

use std::time::Duration;

use esp_core::__private::one_line;
use esp_core::{Reason, Refusal};
use tokio::time::timeout;

use super::Shared;
use super::job::Job;
use super::sharing::Report;
use crate::HandlerError;
use crate::backoff::Backoff;
use crate::database::{Database, Sql, sql};
use crate::handler::Next;

/// What a worker did not finish.
#[derive(Default)]
pub(super) struct Left {
    pub(super) jobs: Vec<Job>,
    /// How long their lanes rest first.
    pub(super) wait: Option<Duration>,
    /// Whether the whole consumer should pause.
    pub(super) outage: bool,
    pub(super) report: Option<Report>,
}

impl Left {
    pub(super) fn at_once(jobs: Vec<Job>) -> Self {
        Self {
            jobs,
            ..Self::default()
        }
    }
}

/// Decides on jobs whose transaction or effect failed.
pub(super) async fn failed<Db: Database>(
    consumer: &Shared<Db>,
    mut jobs: Vec<Job>,
    error: HandlerError,
) -> Left {
    // In a shared transaction, one handler's fault can surface in another's statement.
    if jobs.len() > 1 && error.next != Next::Pause {
        jobs.iter_mut().for_each(|job| job.suspect = true);
        let report = (error.next == Next::Again).then_some(Report::Clashed);
        return Left {
            report,
            ..Left::at_once(jobs)
        };
    }
    let next = match error.next {
        Next::Retry if !database_answers(consumer).await => Next::Pause,
        next => next,
    };
    let mut wait = None;
    for job in &mut jobs {
        job.setbacks = job.setbacks.saturating_add(1);
        job.attempts += u32::from(next == Next::Retry);
        // If it is only this event that keeps pausing, the others get past it.
        job.suspect = true;
        match next {
            Next::Reject => job.bury(Refusal::new(Reason::Rejected, &error)),
            Next::Retry if job.attempts >= consumer.tuning.attempts => {
                let detail = format!("attempt {} failed: {error}", job.attempts);
                job.bury(Refusal::new(Reason::Exhausted, detail));
            }
            Next::Retry => {
                wait = Some(consumer.unless_hurried(consumer.tuning.backoff.after(job.attempts)))
            }
            Next::Again | Next::Pause => wait = Some(Backoff::OUTAGE.after(job.setbacks)),
        }
    }
    if let Some((job, wait)) = jobs.first().zip(wait) {
        let (record, position) = job.origin.record();
        tracing::warn!(
            consumer = consumer.name,
            topic = record.topic(),
            partition = position.partition(),
            offset = position.offset(),
            "an event will be tried again in {wait:.0?}: {}",
            one_line(&error),
        );
    }
    Left {
        jobs,
        wait,
        outage: next == Next::Pause,
        report: None,
    }
}

/// A handler may hide an outage inside an error of its own, or hang in one. Neither is the
/// event's fault.
async fn database_answers<Db: Database>(consumer: &Shared<Db>) -> bool {
    const PING: Sql = sql!("SELECT 1");
    let ping = PING.list(consumer.outbox.pool(), &[], |_| Ok(()));
    matches!(timeout(Duration::from_secs(5), ping).await, Ok(Ok(_)))
}
