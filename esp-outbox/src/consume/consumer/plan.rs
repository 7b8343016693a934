//! Deciding, inside a transaction, what is to be done with each of its jobs.

use std::collections::HashMap;

use esp_core::__private::{Identity, Opened, Sequence};
use esp_core::{Error, Reason, Refusal};

use super::counts::Disposition;
use super::job::{Job, Task, held};
use super::obstacles::{Blocked, Obstacles};
use super::sequence::{self, Sequences, Stop, subject};
use super::{ConsumerState, inbox};
use crate::consume::dead_letters::{DeadLetter, queue};
use crate::consume::handler::Erased;
use crate::store::database::{self, Database};

pub(super) enum Step<'a> {
    Handle(&'a Opened),
    Store(Option<&'a Identity>, Refusal),
    /// Its row among the dead letters stays.
    FailAgain(Refusal),
    Nothing(Disposition),
}

impl Step<'_> {
    pub(super) fn opened(&self) -> Option<&Opened> {
        match self {
            Self::Handle(opened) => Some(opened),
            _ => None,
        }
    }

    pub(super) fn ending(&self) -> Disposition {
        match self {
            Self::Handle(_) => Disposition::Handled,
            Self::Store(_, refusal) => Disposition::stored(refusal),
            Self::FailAgain(_) => Disposition::DeadLetter,
            Self::Nothing(ending) => *ending,
        }
    }
}

/// What a transaction is to do.
pub(super) struct TransactionPlan<'a> {
    /// One for each job.
    pub(super) steps: Vec<Step<'a>>,
    pub(super) sequences: Sequences<'a>,
    /// The events that went ahead of their subject's dead letters, because those waited for them.
    pub(super) gap_fillers: Vec<&'a Identity>,
    /// The database's start, if any job counts on one.
    pub(super) server_start: Option<i64>,
}

/// Takes the dead letters' rows and the other jobs' inbox keys, and so finds which are duplicates
/// and which must wait. Dead letters must come first in `jobs`, as they do in their subjects.
pub(super) async fn plan<'a, Db: Database>(
    conn: &mut Db::Connection,
    consumer: &'a ConsumerState<Db>,
    jobs: &'a [Job],
) -> Result<TransactionPlan<'a>, Error> {
    let events = jobs.iter().filter_map(|job| job.task.identity());
    let mut planner = Planner {
        consumer,
        sequences: Sequences::lock::<Db>(conn, &consumer.name, &consumer.sequenced, events).await?,
        gap_fillers: Vec::new(),
        blocked: Blocked::new(),
        first_letters: HashMap::new(),
    };
    let mut decided = Vec::with_capacity(jobs.len());
    for job in jobs {
        decided.push(planner.take_letter(conn, job).await?);
    }

    let mut genuine = Vec::new();
    for (job, _) in jobs.iter().zip(&decided).filter(|(_, step)| step.is_none()) {
        genuine.extend(job.task.identity());
    }
    let mut fresh = inbox::claim::<Db>(conn, &consumer.name, &genuine).await?;
    // Only now, because the claim may have waited for a transaction that stored a dead letter.
    let Obstacles {
        blocked,
        watermarks,
        mut server_start,
    } = Obstacles::to::<Db>(conn, &consumer.name, &genuine).await?;
    planner.blocked = blocked;
    if server_start.is_none() && jobs.iter().any(|job| job.server_start.is_some()) {
        server_start = Some(database::server_start::<Db>(conn).await?);
    }

    let mut steps = Vec::with_capacity(jobs.len());
    for (job, step) in jobs.iter().zip(decided) {
        steps.push(match (step, job.task.identity()) {
            (Some(step), _) => step,
            (None, Some(identity)) if !fresh.take(&identity.event) => {
                planner.later_copy(conn, job, identity).await?
            }
            (None, Some(identity)) => match watermarks.check(identity) {
                Err(too_old) if !job.is_only_to_mark() => planner.store(identity, too_old),
                _ => planner.first_copy(conn, &job.task).await?,
            },
            (None, None) => planner.first_copy(conn, &job.task).await?,
        });
    }
    Ok(TransactionPlan {
        steps,
        sequences: planner.sequences,
        gap_fillers: planner.gap_fillers,
        server_start,
    })
}

struct Planner<'a, Db: Database> {
    consumer: &'a ConsumerState<Db>,
    sequences: Sequences<'a>,
    gap_fillers: Vec<&'a Identity>,
    blocked: Blocked,
    /// For each subject that this transaction blocks, the number of the event that does.
    first_letters: HashMap<(String, String), Option<Sequence>>,
}

impl<'a, Db: Database> Planner<'a, Db> {
    /// Deals with a job's row among the dead letters. With `None`, it goes on like a new arrival.
    async fn take_letter(
        &mut self,
        conn: &mut Db::Connection,
        job: &'a Job,
    ) -> Result<Option<Step<'a>>, Error> {
        let Some(letter) = job.origin.letter() else {
            return Ok(None);
        };
        let is_claimed = job.origin.is_claimed();
        // Whoever redrove it knew that it is out of sequence.
        let is_excused = letter.refusal.reason() == Reason::OutOfSequence;
        let stop = match &job.task {
            Task::Bury(genuine, refusal) if is_claimed || genuine.is_none() => {
                Some(Stop::Hold(refusal.clone()))
            }
            // Its turn may have come since, but its effect has not run. It is read again when it is due.
            Task::Defer(_) if is_claimed => {
                return Ok(Some(Step::Nothing(Disposition::NotItsTurn)));
            }
            Task::Handle(opened) if is_claimed && !is_excused => {
                let stop = self.stop(conn, &opened.identity).await?;
                if matches!(stop, Some(Stop::Hold(_)))
                    && self.give_way(conn, letter, &opened.identity).await?
                {
                    return Ok(Some(Step::Nothing(Disposition::NotItsTurn)));
                }
                stop
            }
            _ => None,
        };
        if let Some(Stop::Hold(refusal)) = stop {
            return Ok(Some(
                match queue::fail_again::<Db>(conn, letter, &refusal).await? {
                    true => Step::FailAgain(refusal),
                    false => Step::Nothing(Disposition::NotItsTurn),
                },
            ));
        }
        Ok(match (queue::take::<Db>(conn, letter).await?, &job.task) {
            (false, _) => Some(Step::Nothing(Disposition::NotItsTurn)),
            _ if !is_claimed => None,
            (_, Task::Handle(opened)) if stop.is_some() => Some(self.drop_stale(opened)),
            (_, Task::Handle(opened)) => Some(self.handle(opened)),
            _ => Some(Step::Nothing(Disposition::Handled)),
        })
    }

    async fn first_copy(
        &mut self,
        conn: &mut Db::Connection,
        task: &'a Task,
    ) -> Result<Step<'a>, Error> {
        Ok(match task {
            Task::Handle(opened) if self.is_blocked(&opened.identity) => {
                let event = &opened.identity;
                if !self.fills_gap(conn, event).await? {
                    return Ok(self.store(event, held()));
                }
                self.gap_fillers.push(event);
                self.handle(opened)
            }
            Task::Handle(opened) => match self.stop(conn, &opened.identity).await? {
                Some(Stop::Stale) => self.drop_stale(opened),
                Some(Stop::Hold(refusal)) => self.store(&opened.identity, refusal),
                None => self.handle(opened),
            },
            Task::Defer(event) => self.store(event, held()),
            Task::Mark(_) => Step::Nothing(Disposition::Handled),
            Task::Bury(Some(event), refusal) => self.store(event, refusal.clone()),
            Task::Bury(None, refusal) => Step::Store(None, refusal.clone()),
        })
    }

    /// What keeps an event from its handler. One that a rebuild went past is late, and not stale.
    async fn stop(
        &self,
        conn: &mut Db::Connection,
        event: &Identity,
    ) -> Result<Option<Stop>, Error> {
        let Some(stop) = self.sequences.stop(event) else {
            return Ok(None);
        };
        let withheld = sequence::withheld_from(&self.consumer.name);
        let is_owed = inbox::contains::<Db>(conn, &withheld, &event.event).await?;
        Ok((!is_owed).then_some(stop))
    }

    /// Sends a letter to the back of its subject's queue, if one with a lower number is behind it.
    async fn give_way(
        &self,
        conn: &mut Db::Connection,
        letter: &DeadLetter,
        event: &Identity,
    ) -> Result<bool, Error> {
        let consumer = &self.consumer.name;
        let (_, lowest) = queue::numbers::<Db>(conn, consumer, event).await?;
        let is_in_the_way = lowest.is_some() && lowest < event.sequence;
        if is_in_the_way && queue::take::<Db>(conn, letter).await? {
            let record = (&letter.record, letter.position);
            queue::store::<Db>(conn, consumer, record, Some(event), &held()).await?;
        }
        Ok(is_in_the_way)
    }

    /// Whether the event is next in its subject's sequence, and its first dead letter is not.
    async fn fills_gap(&self, conn: &mut Db::Connection, event: &Identity) -> Result<bool, Error> {
        if !self.sequences.may_fill_gap(event) {
            return Ok(false);
        }
        let first = match self.first_letters.get(&subject(event)) {
            Some(unstored) => *unstored,
            None => {
                queue::numbers::<Db>(conn, &self.consumer.name, event)
                    .await?
                    .0
            }
        };
        Ok(first > event.sequence)
    }

    async fn later_copy(
        &self,
        conn: &mut Db::Connection,
        job: &Job,
        event: &Identity,
    ) -> Result<Step<'a>, Error> {
        let may_rescue = !matches!(job.task, Task::Bury(..)) && self.is_blocked(event);
        let (consumer, record) = (&self.consumer.name, job.origin.record());
        let rescued = may_rescue && queue::rescue::<Db>(conn, consumer, record, event).await?;
        Ok(Step::Nothing(match rescued {
            true => Disposition::Held,
            false => Disposition::Duplicate,
        }))
    }

    fn handle(&mut self, opened: &'a Opened) -> Step<'a> {
        self.sequences.advance(&opened.identity);
        match self.consumer.handlers[opened.route] {
            Erased::Passing => Step::Nothing(Disposition::Skipped),
            _ if self.consumer.withholds(opened.route) => Step::Nothing(Disposition::Withheld),
            _ => Step::Handle(opened),
        }
    }

    fn drop_stale(&mut self, opened: &'a Opened) -> Step<'a> {
        self.sequences.note_stale(&opened.identity);
        Step::Nothing(Disposition::Stale)
    }

    fn store(&mut self, event: &'a Identity, refusal: Refusal) -> Step<'a> {
        if self.blocked.insert(subject(event)) {
            self.first_letters.insert(subject(event), event.sequence);
        }
        Step::Store(Some(event), refusal)
    }

    fn is_blocked(&self, event: &Identity) -> bool {
        !self.blocked.is_empty() && self.blocked.contains(&subject(event))
    }
}
