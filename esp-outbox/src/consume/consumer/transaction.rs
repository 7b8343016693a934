//! One transaction: the inbox marks, the handlers' writes or a gate's step, the dead letters and the
//! events emitted.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use esp_core::__private::{Opened, Sealed};
use esp_core::{Error, ErrorKind, EventRef, ReplayMode};
use tokio::time::Instant;

use super::attempt::{self, Unfinished};
use super::counts::Disposition;
use super::gate_jobs::{Decisions, GateJobs};
use super::job::Job;
use super::plan::{Step, TransactionPlan, plan};
use super::sequence::withheld_from;
use super::sharing::Report;
use super::{ConsumerState, inbox, letters, span};
use crate::consume::gate_step::{GateStep, OutsideCall};
use crate::consume::handler::HandlerError;
use crate::keys::upcoming::with_upcoming;
use crate::publish::outbox::seal_all;
use crate::store::database::{Database, Dialect, Session};

/// How a transaction ended, if it did not fail.
enum End<Db: Database> {
    /// With what follows for each job, and how long the handlers or the gate took.
    Committed(Vec<Sequel>, Duration),
    /// It was rolled back, because the database's start is this, and some job counts on another.
    StartedAnew(i64),
    /// It was rolled back, because this gate has yet to recover.
    Fenced(Arc<dyn GateStep<Db>>),
}

enum Sequel {
    Finish(Disposition),
    Call(OutsideCall),
    /// Nothing was written of it.
    RunAgain,
}

pub(super) async fn run<Db: Database>(
    consumer: &ConsumerState<Db>,
    mut jobs: Vec<Job>,
) -> Unfinished {
    if jobs.is_empty() {
        return Unfinished::default();
    }
    jobs.sort_by_key(|job| job.origin.letter().is_none());
    let (started, mut later) = (Instant::now(), Vec::new());
    let values = jobs
        .iter()
        .filter_map(|job| job.origin.record().0.shared_value())
        .collect();
    let mut left = match with_upcoming(values, commit(consumer, &mut jobs, &mut later)).await {
        Ok(End::Committed(sequels, handling)) => {
            let (events, took) = (jobs.len(), started.elapsed());
            let mut left = Unfinished {
                report: Some(Report::Committed {
                    events,
                    took,
                    handling,
                }),
                ..Unfinished::default()
            };
            for (job, sequel) in jobs.into_iter().zip(sequels) {
                match sequel {
                    Sequel::Finish(disposition) => job.origin.finish(disposition, consumer),
                    Sequel::Call(call) => left.calls.push((job, call)),
                    Sequel::RunAgain => left.jobs.push(Job {
                        suspect: true,
                        ..job
                    }),
                }
            }
            left
        }
        Ok(End::StartedAnew(server_start)) => {
            let (outdated, rest): (Vec<_>, _) = jobs
                .into_iter()
                .partition(|job| job.is_outdated(server_start));
            outdated.into_iter().for_each(Job::start_over);
            Unfinished::at_once(rest)
        }
        Ok(End::Fenced(gate)) => match gate.get_past_fence().await {
            Ok(()) => Unfinished::at_once(jobs),
            Err(error) => attempt::failed(consumer, jobs, HandlerError::pause(error)).await,
        },
        Err(error) => attempt::failed(consumer, jobs, error).await,
    };
    left.jobs.extend(later);
    left
}

/// Jobs that are left for another transaction move to `later`.
async fn commit<Db: Database>(
    consumer: &ConsumerState<Db>,
    jobs: &mut Vec<Job>,
    later: &mut Vec<Job>,
) -> Result<End<Db>, HandlerError> {
    let ours = HandlerError::ours;
    let for_gate = GateJobs::prepare(consumer, jobs, later).await?;
    let deadline = (for_gate.as_ref()).map_or(consumer.tuning.deadline, |it| it.gate.deadline());
    let mut session = Session::open(consumer.outbox.pool()).await.map_err(ours)?;
    let mut tx = session.begin_for(deadline).await.map_err(ours)?;
    let plan = plan(&mut *tx, consumer, jobs).await.map_err(ours)?;
    let is_outdated = |now: &i64| jobs.iter().any(|job| job.is_outdated(*now));
    if let Some(now) = plan.server_start.filter(is_outdated) {
        return Ok(End::StartedAnew(now));
    }

    let (emitted, mut handling) = match for_gate {
        Some(_) => Default::default(),
        None => run_handlers(&mut *tx, consumer, jobs, &plan.steps).await?,
    };
    if let Some(rebuild) = &consumer.replaying
        && rebuild.mode == ReplayMode::Rebuild
    {
        (tell_live::<Db>(&mut tx, &rebuild.live_name, jobs, &plan).await).map_err(ours)?;
    }
    (plan.sequences.save::<Db>(&mut tx, &consumer.name).await).map_err(ours)?;

    (letters::write::<Db>(&mut tx, consumer, jobs, &plan).await).map_err(ours)?;
    let mut decisions = None;
    if let Some(for_gate) = for_gate {
        let (gate, began) = (Arc::clone(for_gate.gate), Instant::now());
        decisions = for_gate
            .decide(&mut tx, consumer, jobs, &plan.steps)
            .await?;
        if decisions.is_none() {
            return Ok(End::Fenced(gate));
        }
        handling = began.elapsed();
    }
    // These take locks that other transactions queue for, so they come last.
    (letters::advance_subjects::<Db>(&mut tx, consumer, jobs, &plan).await).map_err(ours)?;
    (consumer.outbox.insert(&mut tx, &emitted).await).map_err(ours)?;
    // A deferred constraint fails here, and that is a handler's fault.
    tx.commit().await?;
    consumer.outbox.committed(&emitted);
    for (job, step) in jobs.iter().zip(&plan.steps) {
        letters::report(consumer, job, step);
    }
    plan.sequences.report(&consumer.name, &consumer.counters);
    Ok(End::Committed(sequels(&plan.steps, decisions), handling))
}

fn sequels(steps: &[Step<'_>], decisions: Option<Decisions>) -> Vec<Sequel> {
    let mut sequels = Vec::from_iter(steps.iter().map(|step| Sequel::Finish(step.ending())));
    if let Some(Decisions { decided, places }) = decisions {
        let mut calls = decided.committed().into_iter();
        for place in places {
            match calls.next() {
                Some(Some(call)) => sequels[place] = Sequel::Call(call),
                Some(None) => {}
                None => sequels[place] = Sequel::RunAgain,
            }
        }
    }
    sequels
}

/// Gives the events that they emit, and the time that they took.
async fn run_handlers<Db: Database>(
    conn: &mut Db::Connection,
    consumer: &ConsumerState<Db>,
    jobs: &[Job],
    steps: &[Step<'_>],
) -> Result<(Vec<Sealed>, Duration), HandlerError> {
    let (mut uncalled, handled): (VecDeque<_>, Vec<_>) = (jobs.iter().zip(steps))
        .filter_map(|(job, step)| Some((job, step.opened()?)))
        .unzip();
    let (mut emitted, mut took) = (Vec::new(), Duration::ZERO);
    let calls: Vec<_> = handled
        .chunk_by(|a, b| a.route == b.route && consumer.handlers[a.route].takes_batches())
        .collect();
    for (index, events) in calls.iter().enumerate() {
        let (jobs, began) = (uncalled.drain(..events.len()), Instant::now());
        emitted.extend(span::process(consumer, jobs, handle(consumer, conn, events)).await?);
        took += began.elapsed();
        // After SQLite has dropped a transaction, the next handler's writes would each commit.
        if index + 1 == calls.len() || Db::DIALECT == Dialect::Sqlite {
            check_intact::<Db>(conn, &consumer.name, &events[0].identity.event).await?;
        }
    }
    Ok((emitted, took))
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
    match inbox::are_marks_intact::<Db>(conn, consumer, marked).await {
        Ok(true) => Ok(()),
        Err(error) if error.kind() != ErrorKind::Database => Err(HandlerError::ours(error)),
        Ok(false) | Err(_) => Err(HandlerError::aborted()),
    }
}
