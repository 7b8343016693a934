//! One record on its way through the consumer.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use esp_core::__private::{Identity, Opened};
use esp_core::transport::{Delivery, Position, Record};
use esp_core::{Reason, Refusal};

use super::ConsumerState;
use super::counts::Disposition;
use super::holding::Holding;
use super::lanes::{Company, Mode};
use super::pauses::Pause;
use crate::consume::dead_letters::DeadLetter;
use crate::consume::gate_step::Prepared;
use crate::consume::handler::Erased;
use crate::store::database::Database;

pub(super) struct Job {
    pub(super) origin: Origin,
    pub(super) task: Task,
    /// Jobs with the same lane run in order.
    pub(super) lane: u64,
    /// Failures that count towards its limit.
    pub(super) attempts: u32,
    /// Failures of any sort, which lengthen its next wait.
    pub(super) setbacks: u32,
    /// It was in a shared transaction that failed.
    pub(super) suspect: bool,
    pub(super) blame: Blame,
    pub(super) pause: Option<Pause>,
    /// The start of the database under which it is known to be next in its subject.
    pub(super) server_start: Option<i64>,
    /// If a gate made it a dead letter: that gate's number, and its case.
    pub(super) denied: Option<(usize, Prepared)>,
}

/// Whether failures that look like an outage are this event's own doing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blame {
    None,
    /// It failed while the database answered, when the consumer had handled this many events.
    Suspected(u64),
    /// It failed again after others had succeeded. Its latest such failure was the consumer's `n`th.
    Proven(u64),
}

pub(super) enum Origin {
    Live(Delivery),
    /// A dead letter that was waiting.
    Stored(Box<DeadLetter>, Holding),
}

pub(super) enum Task {
    Handle(Opened),
    /// Its effect has run, and only the inbox mark is left.
    Mark(Identity),
    /// It is not to run now. Unless it is a duplicate, store it to wait for its turn.
    Defer(Identity),
    /// Store it as a dead letter. Only a genuine event has an identity.
    Bury(Option<Identity>, Refusal),
}

impl Task {
    pub(super) fn handler<'a, Db: Database>(
        &self,
        consumer: &'a ConsumerState<Db>,
    ) -> Option<&'a Erased<Db>> {
        match self {
            Self::Handle(opened) => consumer.handlers.get(opened.route),
            _ => None,
        }
    }

    pub(super) fn identity(&self) -> Option<&Identity> {
        match self {
            Self::Handle(opened) => Some(&opened.identity),
            Self::Mark(identity) | Self::Defer(identity) => Some(identity),
            Self::Bury(identity, _) => identity.as_ref(),
        }
    }
}

impl Origin {
    pub(super) fn record(&self) -> (&Record, Position) {
        match self {
            Self::Live(delivery) => (delivery.record(), delivery.position()),
            Self::Stored(letter, _) => (&letter.record, letter.position),
        }
    }

    /// From when a wait for its schema or its key counts.
    pub(super) fn arrived(&self) -> Instant {
        match self {
            Self::Live(delivery) => delivery.arrived(),
            Self::Stored(..) => Instant::now(),
        }
    }

    pub(super) fn letter(&self) -> Option<&DeadLetter> {
        match self {
            Self::Live(_) => None,
            Self::Stored(letter, _) => Some(letter),
        }
    }

    /// Whether it is a dead letter that has its inbox key already, and is first in its subject.
    pub(super) fn is_claimed(&self) -> bool {
        self.letter().is_some_and(|letter| letter.event.is_some())
    }

    pub(super) fn is_followed(&self) -> bool {
        matches!(self, Self::Stored(_, holding) if holding.is_followed)
    }

    pub(super) fn is_revoked(&self) -> bool {
        matches!(self, Self::Live(delivery) if delivery.is_revoked())
    }

    /// Lets the offset move. Call it only when the ending is durable.
    pub(super) fn finish<Db: Database>(self, ending: Disposition, consumer: &ConsumerState<Db>) {
        consumer.counters.count(ending);
        match self {
            Self::Live(delivery) if ending != Disposition::Held => return delivery.finish(),
            Self::Live(delivery) => delivery.finish(),
            Self::Stored(_, holding) => drop(holding),
        }
        consumer.letter_due.notify_one();
    }
}

impl Job {
    pub(super) fn new<Db: Database>(
        origin: Origin,
        task: Task,
        consumer: &ConsumerState<Db>,
    ) -> Self {
        Self {
            lane: lane(&origin, &task, consumer),
            server_start: match &origin {
                Origin::Live(delivery) => delivery.progress().server_start(),
                Origin::Stored(..) => None,
            },
            blame: Blame::None,
            pause: None,
            denied: None,
            origin,
            task,
            attempts: 0,
            setbacks: 0,
            suspect: false,
        }
    }

    pub(super) fn mode<Db: Database>(&self, consumer: &ConsumerState<Db>) -> Mode {
        let unless_suspect = |company| {
            if self.suspect {
                Company::Nobody
            } else {
                company
            }
        };
        match self.task.handler(consumer) {
            Some(Erased::Effect(_) | Erased::Execution { is_apart: true, .. }) => Mode::Effect,
            Some(Erased::Execution { gate, number, .. }) => {
                // A dead letter's row cannot be put back if a neighbour commits by mistake.
                let company = match gate.shares_transactions() && self.origin.letter().is_none() {
                    true => unless_suspect(Company::Gate(*number)),
                    false => Company::Nobody,
                };
                match gate.calls_outside() {
                    true => Mode::TransactionThenCall(company),
                    false => Mode::Transaction(company),
                }
            }
            _ => Mode::Transaction(unless_suspect(Company::Handlers)),
        }
    }

    /// Whether the database has started anew since, and so may have forgotten events before this one.
    pub(super) fn is_outdated(&self, server_start: i64) -> bool {
        self.server_start.is_some_and(|known| known != server_start)
    }

    /// Leaves it unfinished. A live one comes again, from its partition's stored position.
    pub(super) fn start_over(self) {
        if let Origin::Live(delivery) = self.origin {
            delivery.progress().start_over();
        }
    }

    pub(super) fn is_only_to_mark(&self) -> bool {
        matches!(self.task, Task::Mark(_))
    }

    /// Has a live event wait in the database, where it takes no room from other subjects.
    pub(super) fn defer(&mut self) -> bool {
        let (Origin::Live(_), Task::Handle(opened)) = (&self.origin, &self.task) else {
            return false;
        };
        self.task = Task::Defer(opened.identity.clone());
        true
    }

    /// Turns it into a dead letter that has yet to be stored.
    pub(super) fn bury(&mut self, refusal: Refusal) {
        self.task = Task::Bury(self.task.identity().cloned(), refusal);
    }
}

/// Two subjects that collide merely share an order.
fn lane<Db: Database>(origin: &Origin, task: &Task, consumer: &ConsumerState<Db>) -> u64 {
    let mut hasher = DefaultHasher::new();
    match task.identity() {
        Some(identity) => (identity.event.source(), &identity.subject).hash(&mut hasher),
        None => origin.record().0.topic().hash(&mut hasher),
    }
    // The database keeps stored and live jobs in order, and a stored one that rests must not block
    // the others. But a ruling's row goes before its outside call, so only the lane can wait for that.
    let calls_outside = task.handler(consumer).is_some_and(Erased::calls_outside);
    (origin.letter().is_some() && !calls_outside).hash(&mut hasher);
    hasher.finish()
}

/// Why a sound event is among the dead letters.
pub(super) fn held() -> Refusal {
    Refusal::new(
        Reason::Held,
        "its subject has an event that failed, or is being retried",
    )
}
