//! Simulation: one event after another, in one transaction that is never committed.

use std::collections::HashSet;
use std::time::Duration;

use esp_core::__private::Opened;
use esp_core::transport::{Delivery, Position};
use esp_core::{Error, EventRef, Reason, Refusal, Unpublished};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use crate::consume::consumer::counts::Disposition;
use crate::consume::consumer::job::{Task, held};
use crate::consume::consumer::sequence::{Sequences, Stop};
use crate::consume::consumer::{ConsumerState, Counts, inbox, intake};
use crate::consume::handler::{Erased, HandlerError, Next};
use crate::consume::savepoint;
use crate::store::database::{Database, Session};

/// The most entries that a [`Simulation`] lists.
const MAX_ENTRIES: usize = 10_000;

/// What would have happened.
#[derive(Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// What would have become of the records.
    pub counts: Counts,
    /// Each record that would have done more than write to the database, up to 10,000, in order.
    pub entries: Vec<Simulated>,
    /// How many more entries there would have been.
    pub omitted: u64,
    /// The topics and partitions from which retention may have removed records of the range.
    pub cut_short: Vec<(String, i32)>,
}

/// What one record would have led to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Simulated {
    /// Its topic.
    pub topic: String,
    /// Its place in that topic.
    pub position: Position,
    /// Its identity, if it is genuine.
    pub event: Option<EventRef>,
    /// What it would have led to.
    pub would_have: WouldHave,
}

/// A consequence that a simulation kept from happening.
#[derive(Debug)]
#[non_exhaustive]
pub enum WouldHave {
    /// Its handler emitted these events.
    Published(Vec<Unpublished>),
    /// It would have gone to an effect.
    RunEffect,
    /// It would have gone to a gate, which might have lent a permit.
    GoneToGate,
    /// It would have become a dead letter, or waited behind one. A simulation tries an event once.
    Failed(Refusal),
}

pub(super) async fn run<Db: Database>(
    consumer: &ConsumerState<Db>,
    deliveries: BoxStream<'static, Delivery>,
) -> Result<Simulation, Error> {
    let (mut entries, mut omitted) = (Vec::new(), 0);
    let mut blocked = HashSet::new();
    let mut jobs = intake::live(consumer, deliveries);
    let mut session = Session::open(consumer.outbox.pool()).await?;
    // It also waits for the log, the registry and the keyring.
    let mut tx = session.begin_for(Duration::from_secs(3600)).await?;
    while let Some(job) = jobs.next().await {
        let identity = job.task.identity();
        if let Some(identity) = identity
            && !inbox::claim::<Db>(&mut tx, &consumer.name, &[identity])
                .await?
                .take(&identity.event)
        {
            job.origin.finish(Disposition::Duplicate, consumer);
            continue;
        }
        let mut sequences = Sequences::lock::<Db>(
            &mut *tx,
            &consumer.name,
            &consumer.sequenced,
            identity.into_iter(),
        )
        .await?;
        let mut done = Disposition::Handled;
        let would_have = match &job.task {
            Task::Bury(_, refusal) => WouldHave::Failed(refusal.clone()),
            Task::Handle(opened) if !blocked.contains(&job.lane) => {
                match (
                    sequences.stop(&opened.identity),
                    &consumer.handlers[opened.route],
                ) {
                    (Some(Stop::Hold(refusal)), _) => WouldHave::Failed(refusal),
                    (Some(Stop::Stale), _) => {
                        sequences.note_stale(&opened.identity);
                        done = Disposition::Stale;
                        WouldHave::Published(Vec::new())
                    }
                    (None, handler) => {
                        if matches!(handler, Erased::Passing) {
                            done = Disposition::Skipped;
                        }
                        sequences.advance(&opened.identity);
                        try_out(consumer, &mut tx, opened).await?
                    }
                }
            }
            _ => WouldHave::Failed(held()),
        };
        sequences.save::<Db>(&mut tx, &consumer.name).await?;
        sequences.report(&consumer.name, &consumer.counters);
        let ending = match &would_have {
            WouldHave::Published(_) => done,
            WouldHave::RunEffect | WouldHave::GoneToGate => Disposition::Withheld,
            WouldHave::Failed(refusal) => {
                blocked.extend(identity.map(|_| job.lane));
                Disposition::stored(refusal)
            }
        };
        let (record, position) = job.origin.record();
        match would_have {
            WouldHave::Published(events) if events.is_empty() => {}
            _ if entries.len() == MAX_ENTRIES => omitted += 1,
            would_have => entries.push(Simulated {
                topic: record.topic().into(),
                position,
                event: identity.map(|identity| identity.event.clone()),
                would_have,
            }),
        }
        job.origin.finish(ending, consumer);
    }
    drop(tx);
    Ok(Simulation {
        counts: consumer.counters.read(),
        entries,
        omitted,
        cut_short: Vec::new(),
    })
}

async fn try_out<Db: Database>(
    consumer: &ConsumerState<Db>,
    conn: &mut Db::Connection,
    opened: &Opened,
) -> Result<WouldHave, Error> {
    match &consumer.handlers[opened.route] {
        Erased::Effect(_) => return Ok(WouldHave::RunEffect),
        Erased::Execution { .. } => return Ok(WouldHave::GoneToGate),
        Erased::Passing => return Ok(WouldHave::Published(Vec::new())),
        Erased::Transactional { .. } => {}
    }
    savepoint::set::<Db>(conn).await?;
    let handled = async {
        // Never signed: a simulated ruling must be worthless at a gate.
        let drafts = consumer.handle(conn, &[opened]).await?.into_iter();
        let events = drafts
            .map(|draft| draft.preview())
            .collect::<Result<_, _>>()
            .map_err(HandlerError::reject)?;
        savepoint::keep::<Db>(conn).await.map(|()| events)
    };
    let error = match handled.await {
        Ok(events) => return Ok(WouldHave::Published(events)),
        Err(error) => error,
    };
    let reason = match error.next {
        Next::Reject => Reason::Rejected,
        Next::Retry => Reason::Exhausted,
        Next::Again | Next::Pause | Next::Outage => return Err(error.into_error()),
    };
    savepoint::undo::<Db>(conn).await?;
    Ok(WouldHave::Failed(Refusal::new(reason, error)))
}
