//! One transaction: the inbox marks, the handlers' writes, the dead letters and the events emitted.

use std::collections::HashSet;

use esp_core::__private::{Identity, Opened, Sealed};
use esp_core::{Error, ErrorKind, EventRef, Reason, Refusal, ReplayMode};

use super::attempt::{self, Left};
use super::counts::Ending;
use super::job::{Job, Task, held};
use super::{Shared, inbox};
use crate::HandlerError;
use crate::database::{Database, Dialect, begin, fault};
use crate::dead_letters::queue;
use crate::outbox::seal_all;

/// Finishes all of `jobs`, or none.
pub(super) async fn run<Db: Database>(consumer: &Shared<Db>, jobs: Vec<Job>) -> Left {
    if jobs.is_empty() {
        return Left::default();
    }
    match commit(consumer, &jobs).await {
        Ok(endings) => {
            for (job, ending) in jobs.into_iter().zip(endings) {
                if let (Ending::DeadLetter, Task::Bury(_, refusal)) = (ending, &job.task) {
                    report(&consumer.name, &job, refusal);
                }
                job.origin.finish(ending, consumer);
            }
            Left::default()
        }
        Err(error) => attempt::failed(consumer, jobs, error).await,
    }
}

fn report(consumer: &str, job: &Job, refusal: &Refusal) {
    let (record, position) = job.origin.record();
    tracing::error!(
        consumer,
        topic = record.topic(),
        partition = position.partition(),
        offset = position.offset(),
        "stored a dead letter: {refusal}",
    );
}

async fn commit<Db: Database>(
    consumer: &Shared<Db>,
    jobs: &[Job],
) -> Result<Vec<Ending>, HandlerError> {
    let mut tx = begin(consumer.outbox.pool())
        .await
        .map_err(HandlerError::ours)?;
    let plan = plan::<Db>(&mut tx, &consumer.name, jobs)
        .await
        .map_err(HandlerError::ours)?;

    let mut emitted = Vec::new();
    let last = plan
        .iter()
        .rposition(|step| matches!(step, Step::Handle(_)));
    for (index, step) in plan.iter().enumerate() {
        let Step::Handle(opened) = step else { continue };
        emitted.extend(handle(consumer, &mut tx, opened).await?);
        // After SQLite has dropped a transaction, the next handler's writes would each commit.
        if Some(index) == last || Db::DIALECT == Dialect::Sqlite {
            check_intact::<Db>(&mut tx, &consumer.name, &opened.identity.event).await?;
        }
    }

    if let Some(rebuild) = consumer
        .replaying
        .as_ref()
        .filter(|replay| replay.mode == ReplayMode::Rebuild)
    {
        let projected: Vec<_> = plan.iter().filter_map(Step::handled).collect();
        inbox::claim::<Db>(&mut tx, &rebuild.live_name, &projected)
            .await
            .map_err(HandlerError::ours)?;
    }

    // These take locks that other transactions queue for, so they come last.
    write_letters::<Db>(&mut tx, consumer, jobs, &plan)
        .await
        .map_err(HandlerError::ours)?;
    consumer
        .outbox
        .insert(&mut tx, &emitted)
        .await
        .map_err(HandlerError::ours)?;
    // A deferred constraint fails here, and that is a handler's fault.
    tx.commit().await.map_err(fault)?;
    if !emitted.is_empty() {
        consumer.outbox.wake().notify_one();
    }
    Ok(plan.iter().map(Step::ending).collect())
}

/// What is to be done with one job.
enum Step<'a> {
    Handle(&'a Opened),
    Store(Option<&'a Identity>, Refusal),
    Nothing(Ending),
}

impl Step<'_> {
    fn handled(&self) -> Option<&Identity> {
        match self {
            Self::Handle(opened) => Some(&opened.identity),
            _ => None,
        }
    }

    fn ending(&self) -> Ending {
        match self {
            Self::Handle(_) => Ending::Handled,
            Self::Store(_, refusal) => Ending::stored(refusal),
            Self::Nothing(ending) => *ending,
        }
    }
}

/// Claims the jobs' inbox keys, and finds which are duplicates and which must wait.
async fn plan<'a, Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    jobs: &'a [Job],
) -> Result<Vec<Step<'a>>, Error> {
    // A dead letter is always alone in its transaction.
    if let [job] = jobs
        && let Some(letter) = job.origin.letter()
    {
        if let Task::Bury(genuine, refusal) = &job.task
            && (job.origin.is_claimed() || genuine.is_none())
        {
            queue::fail_again::<Db>(conn, letter.id, refusal).await?;
            return Ok(vec![Step::Nothing(Ending::DeadLetter)]);
        }
        if !queue::take::<Db>(conn, letter.id).await? {
            return Ok(vec![Step::Nothing(Ending::Duplicate)]);
        }
        if job.origin.is_claimed() {
            return Ok(vec![first_copy(&job.task, &mut HashSet::new())]);
        }
    }

    let genuine: Vec<_> = jobs.iter().filter_map(|job| job.task.identity()).collect();
    let mut fresh = inbox::claim::<Db>(conn, consumer, &genuine).await?;
    // Only now, because the claim may have waited for a transaction that stored a dead letter.
    let mut blocked = queue::held::<Db>(conn, consumer, &genuine).await?;
    let step = |job: &'a Job| match job.task.identity() {
        Some(identity) if !fresh.remove(&identity.event) => Step::Nothing(Ending::Duplicate),
        _ => first_copy(&job.task, &mut blocked),
    };
    Ok(jobs.iter().map(step).collect())
}

/// The step for a task that is no duplicate. `blocked` has the subjects that have a dead letter.
fn first_copy<'a>(task: &'a Task, blocked: &mut HashSet<(String, String)>) -> Step<'a> {
    let subject = |e: &Identity| (e.event.source().to_owned(), e.subject.clone());
    match task {
        Task::Handle(opened)
            if !blocked.is_empty() && blocked.contains(&subject(&opened.identity)) =>
        {
            Step::Store(Some(&opened.identity), held())
        }
        Task::Handle(opened) => Step::Handle(opened),
        Task::Mark(_) => Step::Nothing(Ending::Handled),
        Task::Bury(genuine, refusal) => {
            blocked.extend(genuine.as_ref().map(subject));
            Step::Store(genuine.as_ref(), refusal.clone())
        }
    }
}

async fn handle<Db: Database>(
    consumer: &Shared<Db>,
    conn: &mut Db::Connection,
    opened: &Opened,
) -> Result<Vec<Sealed>, HandlerError> {
    let drafts = consumer.handle(conn, opened).await?;
    seal_all(drafts)
        .await
        .map_err(|error| match error.is_retryable() {
            true => HandlerError::pause(error),
            false => {
                HandlerError::reject(error.during("the handler emitted what cannot be published"))
            }
        })
}

/// Fails if a handler ruined the transaction and said nothing. PostgreSQL would answer the commit
/// with a rollback, and sqlx would report success.
async fn check_intact<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &str,
    marked: &EventRef,
) -> Result<(), HandlerError> {
    match inbox::contains::<Db>(conn, consumer, marked).await {
        Ok(true) => Ok(()),
        Err(error) if error.kind() != ErrorKind::Database => Err(HandlerError::ours(error)),
        Ok(false) | Err(_) => Err(HandlerError::aborted()),
    }
}

async fn write_letters<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &Shared<Db>,
    jobs: &[Job],
    plan: &[Step<'_>],
) -> Result<(), Error> {
    for (job, step) in jobs.iter().zip(plan) {
        if let Step::Store(genuine, refusal) = step {
            let record = job.origin.record();
            let is_new =
                queue::store::<Db>(conn, &consumer.name, record, *genuine, refusal).await?;
            let never_opened = !matches!(
                refusal.reason(),
                Reason::Held | Reason::Rejected | Reason::Exhausted
            );
            if is_new && never_opened && consumer.harmless_mode().is_none() {
                for gate in &consumer.gates {
                    gate.note_refusal(conn, record.0, refusal).await?;
                }
            }
        }
        if let Some(letter) = job.origin.letter().filter(|_| job.origin.is_claimed()) {
            queue::advance::<Db>(conn, &consumer.name, letter).await?;
        }
    }
    Ok(())
}
