//! The jobs of a transaction that go to a gate. They share it with no other handler's.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use esp_core::Error;

use super::job::{Job, Task};
use super::plan::Step;
use super::{ConsumerState, inbox, span};
use crate::consume::gate_step::{Decided, GateStep, Prepared};
use crate::consume::handler::{Erased, HandlerError};
use crate::store::database::Database;
use crate::telemetry::Trouble;

pub(super) struct GateJobs<'a, Db: Database> {
    pub(super) gate: &'a Arc<dyn GateStep<Db>>,
    /// For each job that is still to be handled.
    cases: Vec<Option<Prepared>>,
}

/// What the gate made of them.
pub(super) struct Decisions {
    pub(super) decided: Box<dyn Decided>,
    /// The places of the jobs that were put before it. Any past the decided ones are left unfinished.
    pub(super) places: Vec<usize>,
}

impl<'a, Db: Database> GateJobs<'a, Db> {
    /// Gives `None` if the jobs go to no gate. Each try prepares them anew, so that a key which was
    /// revoked while they waited admits nothing.
    ///
    /// From the first job that depends on how an earlier one ends, they move to `later`.
    pub(super) async fn prepare(
        consumer: &'a ConsumerState<Db>,
        jobs: &mut Vec<Job>,
        later: &mut Vec<Job>,
    ) -> Result<Option<Self>, HandlerError> {
        let Some(Erased::Execution { gate, number, .. }) =
            jobs.first().and_then(|job| job.task.handler(consumer))
        else {
            return Ok(None);
        };
        let (mut concerns, mut cases) = (HashSet::new(), Vec::with_capacity(jobs.len()));
        for job in &mut *jobs {
            let Task::Handle(opened) = &job.task else {
                return Err(HandlerError::misrouted());
            };
            let prepared = gate
                .prepare(opened, job.origin.record().0, job.origin.arrived())
                .await;
            let mut case = prepared.map_err(HandlerError::pause)?;
            if case.concerns.iter().any(|it| concerns.contains(it)) {
                break;
            }
            concerns.extend(std::mem::take(&mut case.concerns));
            cases.push(match case.refusal.take() {
                Some(refusal) => {
                    job.bury(refusal);
                    job.denied = Some((*number, case));
                    None
                }
                None => Some(case),
            });
            tokio::task::coop::consume_budget().await;
        }
        if cases.iter().flatten().any(|case| case.admits) {
            read_ahead(consumer, &**gate)
                .await
                .map_err(HandlerError::pause)?;
        }
        *later = jobs.split_off(cases.len());
        Ok(Some(Self { gate, cases }))
    }

    /// Gives `None` if the gate is fenced.
    pub(super) async fn decide(
        self,
        conn: &mut Db::Connection,
        consumer: &ConsumerState<Db>,
        jobs: &[Job],
        steps: &[Step<'_>],
    ) -> Result<Option<Decisions>, HandlerError> {
        let due = (self.cases.into_iter().zip(steps).enumerate())
            .filter_map(|(place, (case, step))| step.opened().and(Some((place, case?))));
        let (places, cases): (Vec<usize>, Vec<_>) = due.unzip();
        let deciding = Arc::clone(self.gate).decide(conn, &cases);
        let due = places.iter().map(|place| &jobs[*place]);
        let Some(decided) = span::process(consumer, due, deciding).await? else {
            return Ok(None);
        };
        let undecided = places.iter().skip(decided.count());
        for event in undecided.filter_map(|place| jobs[*place].task.identity()) {
            let released = inbox::release::<Db>(conn, &consumer.name, &event.event);
            released.await.map_err(HandlerError::ours)?;
        }
        Ok(Some(Decisions { decided, places }))
    }
}

async fn read_ahead<Db: Database>(
    consumer: &ConsumerState<Db>,
    gate: &dyn GateStep<Db>,
) -> Result<(), Error> {
    let mut reading = gate.read_ahead();
    if let Ok(read) = tokio::time::timeout(Duration::from_secs(1), &mut reading).await {
        return read;
    }
    let _slow = consumer.health.during(Trouble::ReadingAhead);
    reading.await
}
