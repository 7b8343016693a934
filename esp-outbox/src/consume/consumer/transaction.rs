//! One transaction: the inbox marks, the handlers' writes, the dead letters and the events emitted.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use esp_core::__private::{Opened, Sealed};
use esp_core::{Error, ErrorKind, EventRef, ReplayMode};
use tokio::time::Instant;

use super::attempt::{self, Unfinished};
use super::counts::{Disposition, violates_contract};
use super::job::Job;
use super::plan::{Step, TransactionPlan, plan};
use super::sequence::withheld_from;
use super::sharing::Report;
use super::{ConsumerState, inbox, redrive, span};
use crate::consume::dead_letters::queue;
use crate::consume::handler::HandlerError;
use crate::publish::outbox::seal_all;
use crate::store::database::{Database, Dialect, Session, server_start};

/// Finishes all of `jobs`, or none.
pub(super) async fn run<Db: Database>(
    consumer: &ConsumerState<Db>,
    mut jobs: Vec<Job>,
) -> Unfinished {
    if jobs.is_empty() {
        return Unfinished::default();
    }
    jobs.sort_by_key(|job| job.origin.letter().is_none());
    let started = Instant::now();
    match commit(consumer, &jobs).await {
        Ok(Err(StartedAnew(server_start))) => {
            let (outdated, rest): (Vec<_>, _) = jobs
                .into_iter()
                .partition(|job| job.is_outdated(server_start));
            outdated.into_iter().for_each(Job::start_over);
            Unfinished::at_once(rest)
        }
        Ok(Ok(endings)) => {
            let report = Report::Committed {
                events: jobs.len(),
                took: started.elapsed(),
            };
            for (job, ending) in jobs.into_iter().zip(endings) {
                job.origin.finish(ending, consumer);
            }
            Unfinished {
                report: Some(report),
                ..Unfinished::default()
            }
        }
        Err(error) => attempt::failed(consumer, jobs, error).await,
    }
}

fn report_dead_letter<Db: Database>(consumer: &ConsumerState<Db>, job: &Job, step: &Step<'_>) {
    let (Step::Store(_, refusal) | Step::FailAgain(refusal)) = step else {
        return;
    };
    if step.ending() != Disposition::DeadLetter {
        return;
    }
    let (record, position) = job.origin.record();
    (consumer.counters).count_dead_letter(record.topic(), refusal.reason());
    tracing::error!(
        consumer = consumer.name,
        topic = record.topic(),
        partition = position.partition(),
        offset = position.offset(),
        "stored a dead letter: {refusal}",
    );
}

/// The database's start, which is not the one that some job counts on.
struct StartedAnew(i64);

async fn commit<Db: Database>(
    consumer: &ConsumerState<Db>,
    jobs: &[Job],
) -> Result<Result<Vec<Disposition>, StartedAnew>, HandlerError> {
    let ours = HandlerError::ours;
    let mut session = Session::open(consumer.outbox.pool()).await.map_err(ours)?;
    let mut tx = session
        .begin_for(consumer.tuning.deadline)
        .await
        .map_err(ours)?;
    if jobs.iter().any(|job| job.server_start.is_some()) {
        let now = server_start::<Db>(&mut tx).await.map_err(ours)?;
        if jobs.iter().any(|job| job.is_outdated(now)) {
            return Ok(Err(StartedAnew(now)));
        }
    }
    let plan = plan(&mut *tx, consumer, jobs).await.map_err(ours)?;
    let (steps, sequences) = (&plan.steps, &plan.sequences);

    let handled = jobs.iter().zip(steps);
    let (mut uncalled, handled): (VecDeque<_>, Vec<_>) = handled
        .filter_map(|(job, step)| Some((job, step.opened()?)))
        .unzip();
    let mut emitted = Vec::new();
    let calls: Vec<_> = handled
        .chunk_by(|a, b| a.route == b.route && consumer.handlers[a.route].takes_batches())
        .collect();
    for (index, events) in calls.iter().enumerate() {
        let jobs = uncalled.drain(..events.len());
        emitted.extend(span::process(consumer, jobs, handle(consumer, &mut tx, events)).await?);
        // After SQLite has dropped a transaction, the next handler's writes would each commit.
        if index + 1 == calls.len() || Db::DIALECT == Dialect::Sqlite {
            check_intact::<Db>(&mut tx, &consumer.name, &events[0].identity.event).await?;
        }
    }
    if let Some(rebuild) = &consumer.replaying
        && rebuild.mode == ReplayMode::Rebuild
    {
        (tell_live::<Db>(&mut tx, &rebuild.live_name, jobs, &plan).await).map_err(ours)?;
    }
    (sequences.save::<Db>(&mut tx, &consumer.name).await).map_err(ours)?;

    // These take locks that other transactions queue for, so they come last.
    write_letters::<Db>(&mut tx, consumer, jobs, &plan)
        .await
        .map_err(ours)?;
    consumer
        .outbox
        .insert(&mut tx, &emitted)
        .await
        .map_err(ours)?;
    // A deferred constraint fails here, and that is a handler's fault.
    tx.commit().await?;
    consumer.outbox.committed(&emitted);
    for (job, step) in jobs.iter().zip(steps) {
        report_dead_letter(consumer, job, step);
    }
    sequences.report(&consumer.name, &consumer.counters);
    Ok(Ok(steps.iter().map(Step::ending).collect()))
}

/// Lets the live consumer go on from where its rebuild has come to.
async fn tell_live<Db: Database>(
    conn: &mut Db::Connection,
    live: &str,
    jobs: &[Job],
    plan: &TransactionPlan<'_>,
) -> Result<(), Error> {
    let ended = |endings: &[Disposition]| {
        let jobs =
            (jobs.iter().zip(&plan.steps)).filter(|(_, step)| endings.contains(&step.ending()));
        Vec::from_iter(jobs.filter_map(|(job, _)| job.task.identity()))
    };
    inbox::claim::<Db>(
        conn,
        live,
        &ended(&[Disposition::Handled, Disposition::Skipped]),
    )
    .await?;
    inbox::claim::<Db>(conn, &withheld_from(live), &ended(&[Disposition::Withheld])).await?;
    plan.sequences.save::<Db>(conn, live).await
}

async fn handle<Db: Database>(
    consumer: &ConsumerState<Db>,
    conn: &mut Db::Connection,
    events: &[&Opened],
) -> Result<Vec<Sealed>, HandlerError> {
    let drafts = consumer.handle(conn, events).await?;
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
    consumer: &ConsumerState<Db>,
    jobs: &[Job],
    plan: &TransactionPlan<'_>,
) -> Result<(), Error> {
    // For each subject, whether this replica has its next row in hand.
    let mut changed = BTreeMap::new();
    for (job, step) in jobs.iter().zip(&plan.steps) {
        if let Step::Store(genuine, refusal) = step {
            let record = job.origin.record();
            let is_new =
                queue::store::<Db>(conn, &consumer.name, record, *genuine, refusal).await?;
            if is_new && violates_contract(refusal.reason()) && consumer.harmless_mode().is_none() {
                for gate in &consumer.gates {
                    gate.note_refusal(conn, record.0, refusal).await?;
                }
            }
        }
        if let Some(event) = job.task.identity()
            && (job.origin.is_claimed() || step.ending() == Disposition::Held)
        {
            let next_is_ours = changed
                .entry((event.event.source(), &*event.subject))
                .or_default();
            if job.origin.is_claimed() {
                *next_is_ours = job.origin.is_followed() && step.ending() == Disposition::Handled;
            }
        }
    }
    for event in &plan.gap_fillers {
        queue::release_from_gap::<Db>(conn, &consumer.name, event).await?;
        changed.insert((event.event.source(), &*event.subject), false);
    }
    for ((source, subject), next_is_ours) in changed {
        let lease = if next_is_ours {
            redrive::lease(consumer)
        } else {
            Duration::ZERO
        };
        queue::advance_subject::<Db>(conn, &consumer.name, source, subject, lease).await?;
    }
    Ok(())
}
