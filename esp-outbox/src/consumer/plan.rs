//! Deciding, inside a transaction, what is to be done with each of its jobs.

use std::collections::HashSet;

use esp_core::__private::{Identity, Opened};
use esp_core::{Error, Refusal};

use super::counts::Ending;
use super::inbox;
use super::job::{Job, Task, held};
use super::obstacles::{Blocked, Obstacles};
use crate::database::Database;
use crate::dead_letters::queue;

pub(super) enum Step<'a> {
    Handle(&'a Opened),
    Store(Option<&'a Identity>, Refusal),
    Nothing(Ending),
}

impl Step<'_> {
    pub(super) fn opened(&self) -> Option<&Opened> {
        match self {
            Self::Handle(opened) => Some(opened),
            _ => None,
        }
    }

    pub(super) fn ending(&self) -> Ending {
        match self {
            Self::Handle(_) => Ending::Handled,
            Self::Store(_, refusal) => Ending::stored(refusal),
            Self::Nothing(ending) => *ending,
        }
    }
}

/// Takes the dead letters' rows and the other jobs' inbox keys, and so finds which are duplicates
/// and which must wait. Dead letters must come first in `jobs`, as they do in their subjects.
pub(super) async fn plan<'a, Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    jobs: &'a [Job],
) -> Result<Vec<Step<'a>>, Error> {
    let mut decided = Vec::with_capacity(jobs.len());
    for job in jobs {
        decided.push(take_letter::<Db>(conn, job).await?);
    }

    let mut genuine = Vec::new();
    for (job, _) in jobs.iter().zip(&decided).filter(|(_, step)| step.is_none()) {
        genuine.extend(job.task.identity());
    }
    let mut fresh = inbox::claim::<Db>(conn, consumer, &genuine).await?;
    // Only now, because the claim may have waited for a transaction that stored a dead letter.
    let Obstacles {
        mut blocked,
        watermarks,
    } = Obstacles::to::<Db>(conn, consumer, &genuine).await?;

    let mut steps = Vec::with_capacity(jobs.len());
    for (job, step) in jobs.iter().zip(decided) {
        steps.push(match (step, job.task.identity()) {
            (Some(step), _) => step,
            (None, Some(identity)) if !fresh.take(&identity.event) => {
                let may_rescue =
                    !matches!(job.task, Task::Bury(..)) && is_blocked(&blocked, identity);
                let rescued = may_rescue
                    && queue::rescue::<Db>(conn, consumer, job.origin.record(), identity).await?;
                Step::Nothing(if rescued {
                    Ending::Held
                } else {
                    Ending::Duplicate
                })
            }
            (None, Some(identity)) => match watermarks.check(identity) {
                Err(too_old) if !job.is_only_to_mark() => {
                    blocked.insert(subject(identity));
                    Step::Store(Some(identity), too_old)
                }
                _ => first_copy(&job.task, &mut blocked),
            },
            (None, None) => first_copy(&job.task, &mut blocked),
        });
    }
    Ok(steps)
}

/// Deals with a job's row among the dead letters. With `None`, it goes on like a new arrival.
async fn take_letter<'a, Db: Database>(
    conn: &mut Db::Connection,
    job: &'a Job,
) -> Result<Option<Step<'a>>, Error> {
    let Some(letter) = job.origin.letter() else {
        return Ok(None);
    };
    if let Task::Bury(genuine, refusal) = &job.task
        && (job.origin.is_claimed() || genuine.is_none())
    {
        let failed = queue::fail_again::<Db>(conn, letter.id, refusal).await?;
        return Ok(Some(Step::Nothing(if failed {
            Ending::DeadLetter
        } else {
            Ending::NotItsTurn
        })));
    }
    // Its turn may have come since, but its effect has not run. It is read again when it is due.
    if matches!(job.task, Task::Defer(_)) && job.origin.is_claimed() {
        return Ok(Some(Step::Nothing(Ending::NotItsTurn)));
    }
    Ok(match queue::take::<Db>(conn, letter.id).await? {
        false => Some(Step::Nothing(Ending::NotItsTurn)),
        true => job
            .origin
            .is_claimed()
            .then(|| first_copy(&job.task, &mut HashSet::new())),
    })
}

fn subject(event: &Identity) -> (String, String) {
    (event.event.source().to_owned(), event.subject.clone())
}

fn is_blocked(blocked: &Blocked, event: &Identity) -> bool {
    !blocked.is_empty() && blocked.contains(&subject(event))
}

fn first_copy<'a>(task: &'a Task, blocked: &mut Blocked) -> Step<'a> {
    match task {
        Task::Handle(opened) if is_blocked(blocked, &opened.identity) => {
            Step::Store(Some(&opened.identity), held())
        }
        Task::Handle(opened) => Step::Handle(opened),
        Task::Defer(identity) => {
            blocked.insert(subject(identity));
            Step::Store(Some(identity), held())
        }
        Task::Mark(_) => Step::Nothing(Ending::Handled),
        Task::Bury(genuine, refusal) => {
            blocked.extend(genuine.as_ref().map(subject));
            Step::Store(genuine.as_ref(), refusal.clone())
        }
    }
}
