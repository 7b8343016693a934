//! Running an effect or a gate: look at the inbox, call out with no connection held, and leave the mark
//! to a transaction.

use esp_core::__private::{Identity, stable_id};
use esp_core::Error;

use super::attempt::{self, Unfinished};
use super::job::{Job, Origin, Task};
use super::{ConsumerState, obstacles, span};
use crate::consume::dead_letters::queue;
use crate::consume::handler::{Erased, HandlerError, guard};
use crate::store::database::{Database, Session, server_start};

/// Takes one job, or none if its partition was revoked. Unless that job fails, it is left as one
/// that a transaction can finish.
pub(super) async fn run<Db: Database>(
    consumer: &ConsumerState<Db>,
    mut jobs: Vec<Job>,
) -> Unfinished {
    if let Some(job) = jobs.first_mut()
        && let Err(error) = advance(consumer, job).await
    {
        return attempt::failed(consumer, jobs, error).await;
    }
    Unfinished::at_once(jobs)
}

async fn advance<Db: Database>(
    consumer: &ConsumerState<Db>,
    job: &mut Job,
) -> Result<(), HandlerError> {
    let Task::Handle(opened) = &job.task else {
        return Ok(());
    };
    let identity = opened.identity.clone();
    let (is_due, server_start) = look_up(consumer, &job.origin, &identity)
        .await
        .map_err(HandlerError::ours)?;
    // What a dead letter's gate writes now may be forgotten, and then its mark must not follow.
    if job.origin.letter().is_some() {
        job.server_start = Some(server_start);
    }
    // The transaction drops a job that is outdated.
    if !is_due || job.is_outdated(server_start) {
        job.task = Task::Defer(identity);
        return Ok(());
    }
    let call = async {
        match &consumer.handlers[opened.route] {
            Erased::Effect(handler) => {
                let key = stable_id(&[
                    "effect",
                    &consumer.name,
                    identity.event.source(),
                    identity.event.id(),
                ]);
                guard(consumer.tuning.deadline, handler(&*opened.input, &key)).await
            }
            Erased::Execution { gate, .. } => gate.take(job.origin.record().0).await,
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
    let mut is_due = match origin.letter() {
        Some(letter) => queue::is_next::<Db>(conn, letter).await?,
        None => true,
    };
    if is_due && !origin.is_claimed() {
        is_due = obstacles::none_to_unmarked::<Db>(conn, &consumer.name, event).await?;
    }
    let server_start = server_start::<Db>(conn).await?;
    session.finish();
    Ok((is_due, server_start))
}
