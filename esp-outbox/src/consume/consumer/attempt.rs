//! Deciding what follows a failure.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use esp_core::__private::one_line;
use esp_core::{Reason, Refusal};
use tokio::time::timeout;

use super::ConsumerState;
use super::job::{Blame, Job, Task};
use super::sharing::Report;
use crate::backoff::Backoff;
use crate::consume::gate_step::OutsideCall;
use crate::consume::handler::{HandlerError, Next};
use crate::store::database::{Database, Sql, sql};

/// What a worker did not finish.
#[derive(Default)]
pub(super) struct Unfinished {
    pub(super) jobs: Vec<Job>,
    /// Jobs whose intent has committed. Their lanes stay closed until the call has ended.
    pub(super) calls: Vec<(Job, OutsideCall)>,
    /// How long their lanes rest first.
    pub(super) wait: Option<Duration>,
    /// Whether the whole consumer should pause.
    pub(super) outage: bool,
    /// Whether the events behind them may wait in the database, so that others get their room.
    pub(super) may_defer: bool,
    pub(super) report: Option<Report>,
}

impl Unfinished {
    pub(super) fn at_once(jobs: Vec<Job>) -> Self {
        Self {
            jobs,
            ..Self::default()
        }
    }
}

/// Decides on jobs whose transaction or effect failed.
pub(super) async fn failed<Db: Database>(
    consumer: &ConsumerState<Db>,
    mut jobs: Vec<Job>,
    error: HandlerError,
) -> Unfinished {
    // In a shared transaction, one handler's fault can surface in another's statement.
    if jobs.len() > 1 && !matches!(error.next, Next::Pause | Next::Outage) {
        jobs.iter_mut().for_each(|job| job.suspect = true);
        let report = (error.next == Next::Again).then_some(Report::Clashed);
        return Unfinished {
            report,
            ..Unfinished::at_once(jobs)
        };
    }
    let next = match error.next {
        Next::Retry | Next::Outage if !database_answers(consumer).await => {
            jobs.iter_mut().for_each(|job| job.blame = Blame::None);
            Next::Pause
        }
        Next::Outage if is_to_blame(consumer, &mut jobs) => Next::Retry,
        next => next,
    };
    let is_pause = matches!(next, Next::Pause | Next::Outage);
    let mut wait = None;
    for job in &mut jobs {
        job.setbacks = job.setbacks.saturating_add(1);
        job.attempts += u32::from(next == Next::Retry);
        // If it is only this event that keeps pausing, the others get past it.
        job.suspect = true;
        let begin = || consumer.pauses.begin(job.origin.record(), &error);
        job.pause = is_pause.then(|| job.pause.take().unwrap_or_else(begin));
        match next {
            Next::Reject => job.bury(Refusal::new(Reason::Rejected, &error)),
            Next::Retry if job.attempts >= consumer.tuning.attempts => {
                let detail = format!("attempt {} failed: {error}", job.attempts);
                job.bury(Refusal::new(Reason::Exhausted, detail));
            }
            Next::Retry => {
                wait = Some(consumer.unless_hurried(consumer.tuning.backoff.after(job.attempts)))
            }
            Next::Again | Next::Pause | Next::Outage => {
                wait = Some(Backoff::OUTAGE.after(job.setbacks))
            }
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
    Unfinished {
        jobs,
        wait,
        outage: is_pause,
        may_defer: next != Next::Pause,
        ..Unfinished::default()
    }
}

/// Notes a failure that looks like an outage though the database answers, and says whether it is
/// one event's own. A full disk still answers, so once another event fails too, it takes a new
/// success to tell. A job that is only to be marked or stored has no handler left to blame.
fn is_to_blame<Db: Database>(consumer: &ConsumerState<Db>, jobs: &mut [Job]) -> bool {
    let (handled, is_alone) = (consumer.counters.read().handled, jobs.len() == 1);
    let failure = consumer.inferred_outages.fetch_add(1, Relaxed) + 1;
    for job in &mut *jobs {
        job.blame = match job.blame {
            Blame::Suspected(before) if is_alone && handled > before => Blame::Proven(failure),
            Blame::Suspected(before) => Blame::Suspected(before),
            Blame::Proven(last) if last + 1 == failure => Blame::Proven(failure),
            Blame::Proven(_) | Blame::None => Blame::Suspected(handled),
        };
    }
    matches!(
        jobs,
        [Job {
            blame: Blame::Proven(_),
            task: Task::Handle(_),
            ..
        }]
    )
}

/// A handler may hide an outage inside an error of its own, or hang in one. Neither is the
/// event's fault.
async fn database_answers<Db: Database>(consumer: &ConsumerState<Db>) -> bool {
    const PING: Sql = sql!("SELECT 1");
    let ping = PING.list(consumer.outbox.pool(), &[], |_| Ok(()));
    matches!(timeout(Duration::from_secs(5), ping).await, Ok(Ok(_)))
}
