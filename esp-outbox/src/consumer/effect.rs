//! Running an effect or a gate: look at the inbox, call out with no connection held, and leave the mark
//! to a transaction.

use esp_core::__private::Identity;
use esp_core::Error;

use super::Shared;
use super::attempt::{self, Left};
use super::counts::Ending;
use super::inbox;
use super::job::{Job, Origin, Task, held};
use crate::HandlerError;
use crate::database::{Database, fault};
use crate::dead_letters::queue;
use crate::handler::{Erased, guard};
use crate::idempotency::idempotency_key;

enum Standing {
    Done,
    Held,
    Due,
}

/// Takes one job, or none if its partition was revoked.
pub(super) async fn run<Db: Database>(consumer: &Shared<Db>, mut jobs: Vec<Job>) -> Left {
    let Some(mut job) = jobs.pop() else {
        return Left::default();
    };
    match advance(consumer, &mut job).await {
        Ok(Standing::Done) => {
            job.origin.finish(Ending::Duplicate, consumer);
            Left::default()
        }
        Ok(Standing::Held | Standing::Due) => Left::at_once(vec![job]),
        Err(error) => attempt::failed(consumer, vec![job], error).await,
    }
}

/// Leaves the job as one that a transaction can finish.
async fn advance<Db: Database>(
    consumer: &Shared<Db>,
    job: &mut Job,
) -> Result<Standing, HandlerError> {
    let Task::Handle(opened) = &job.task else {
        return Ok(Standing::Due);
    };
    let standing = standing(consumer, &job.origin, &opened.identity)
        .await
        .map_err(HandlerError::ours)?;
    match (&standing, &consumer.handlers[opened.route]) {
        (Standing::Due, Erased::Effect(handler)) => {
            let event = &opened.identity.event;
            let key = idempotency_key(&["effect", &consumer.name, event.source(), event.id()]);
            guard(consumer.tuning.deadline, handler(&*opened.input, &key)).await?;
            job.task = Task::Mark(opened.identity.clone());
        }
        (Standing::Due, Erased::Execution(gate)) => {
            gate.take(job.origin.record().0).await?;
            job.task = Task::Mark(opened.identity.clone());
        }
        (Standing::Held, _) => job.bury(held()),
        // A dead letter's row must go too, which takes a transaction.
        (Standing::Done, _) if job.origin.letter().is_some() => {
            job.task = Task::Mark(opened.identity.clone());
            return Ok(Standing::Due);
        }
        _ => {}
    }
    Ok(standing)
}

async fn standing<Db: Database>(
    consumer: &Shared<Db>,
    origin: &Origin,
    event: &Identity,
) -> Result<Standing, Error> {
    let mut conn = consumer.outbox.pool().acquire().await.map_err(fault)?;
    if let Some(letter) = origin.letter()
        && !queue::is_due::<Db>(&mut conn, letter.id).await?
    {
        return Ok(Standing::Done);
    }
    Ok(if origin.is_claimed() {
        Standing::Due
    } else if inbox::contains::<Db>(&mut conn, &consumer.name, &event.event).await? {
        Standing::Done
    } else if queue::held::<Db>(&mut conn, &consumer.name, &[event])
        .await?
        .is_empty()
    {
        Standing::Due
    } else {
        Standing::Held
    })
}
