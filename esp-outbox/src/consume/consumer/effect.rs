//! Calling the outside world, with no connection held: an effect, or a gate's call.

use std::sync::Arc;

use esp_core::__private::{Identity, stable_id};
use esp_core::Error;

use super::attempt::{self, Unfinished};
use super::counts::Disposition;
use super::job::{Job, Origin, Task};
use super::{ConsumerState, obstacles, span};
use crate::consume::dead_letters::queue;
use crate::consume::gate_step::OutsideCall;
use crate::consume::handler::{Erased, HandlerError, guard};
use crate::store::database::{Database, Session};

/// Runs the effect of one job, or none if its partition was revoked. Unless that job fails, it is
/// left as one that a transaction can finish.
pub(super) async fn run<Db: Database>(
    consumer: &ConsumerState<Db>,
    mut jobs: Vec<Job>,
) -> Unfinished {
    if let Some(job) = jobs.first_mut()
        && let Err(error) = run_if_due(consumer, job).await
    {
        return attempt::failed(consumer, jobs, error).await;
    }
    Unfinished::at_once(jobs)
}

/// The job's inbox mark committed with its intent, so it is finished whatever comes of the call.
/// The gate remembers an answer that it could not record, and records it when it can.
pub(super) async fn call<Db: Database>(
    consumer: &ConsumerState<Db>,
    job: Job,
    call: OutsideCall,
) -> Unfinished {
    if let Err(error) = span::process(consumer, [&job].into_iter(), call).await {
        tracing::warn!(
            consumer = consumer.name,
            "a call's answer is not in the ledger: {error}"
        );
    }
    job.origin.finish(Disposition::Handled, consumer);
    Unfinished::default()
}

async fn run_if_due<Db: Database>(
    consumer: &ConsumerState<Db>,
    job: &mut Job,
) -> Result<(), HandlerError> {
    let Task::Handle(opened) = &job.task else {
        return Err(HandlerError::misrouted());
    };
    let identity = opened.identity.clone();
    let (is_due, server_start) = look_up(consumer, &job.origin, &identity)
        .await
        .map_err(HandlerError::ours)?;
    // If the database forgets what a gate on another pool now writes, the letter must stay.
    if job.origin.letter().is_some() {
        job.server_start = Some(server_start);
    }
    if !is_due || job.is_outdated(server_start) {
        job.task = Task::Defer(identity);
        return Ok(());
    }
    let call = async {
        match &consumer.handlers[opened.route] {
            Erased::Effect(handler) => {
                let (source, id) = (identity.event.source(), identity.event.id());
                let key = stable_id(&["effect", &consumer.name, source, id]);
                guard(consumer.tuning.deadline, handler(&*opened.input, &key)).await
            }
            Erased::Execution { gate, .. } => {
                Arc::clone(gate).submit_apart(job.origin.record().0).await
            }
            Erased::Transactional { .. } | Erased::Passing => Err(HandlerError::misrouted()),
        }
    };
    span::process(consumer, [&*job].into_iter(), call).await?;
    job.task = Task::Mark(identity);
    Ok(())
}

/// Whether the event is not done, not behind a dead letter and not too old to tell; and the
/// database's start.
async fn look_up<Db: Database>(
    consumer: &ConsumerState<Db>,
    origin: &Origin,
    event: &Identity,
) -> Result<(bool, i64), Error> {
    let mut session = Session::open(consumer.outbox.pool()).await?;
    let conn = session.conn()?;
    let is_next = match origin.letter() {
        Some(letter) => queue::is_next::<Db>(conn, letter).await?,
        None => true,
    };
    let (is_clear, server_start) =
        obstacles::none_to_unmarked::<Db>(conn, &consumer.name, event).await?;
    session.finish();
    Ok((is_next && (is_clear || origin.is_claimed()), server_start))
}
