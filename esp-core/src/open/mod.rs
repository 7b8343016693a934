//! From a record to what a handler takes: parse, check against the contract, decode.

mod decoder;
mod foreign;
mod governed;
mod subscriptions;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};

pub use foreign::{Foreign, ForeignEvent, ForeignFormat, ForeignId, ForeignRecord};
pub use subscriptions::{Input, Subscriptions};

use crate::envelope::Cause;
use crate::transport::{Position, Record};
use crate::wire::{CloudEvent, Reason, Refusal};
use crate::{Error, EventRef, Limits};

type Erased = Box<dyn Any + Send + Sync>;

/// Opens the records of a set of [`Subscriptions`].
pub struct Opener {
    limits: Limits,
    topics: HashMap<Arc<str>, Topic>,
    governed: governed::Routes,
}

enum Topic {
    Governed,
    Foreign(Vec<Box<dyn foreign::Route>>),
}

/// What a genuine event is deduplicated and ordered by.
#[derive(Debug, Clone)]
pub struct Identity {
    /// Its source and id.
    pub event: EventRef,
    /// Its subject.
    pub subject: String,
    /// When its owner wrote it down. A foreign event does not say.
    pub recorded_at: Option<DateTime<Utc>>,
}

/// An event that may go to its handler.
pub struct Opened {
    /// Who it is.
    pub identity: Identity,
    /// The number that [`Subscriptions::add`] gave for its handler's input.
    pub route: usize,
    /// That input.
    pub input: Erased,
}

/// Why a record does not go to a handler.
#[derive(Debug)]
pub enum Unopened {
    /// It is not for this consumer.
    Skipped,
    /// It cannot be shown to be the event that it claims to be, so it must not use up that
    /// event's id.
    Refused(Refusal),
    /// It is genuine, but this consumer cannot read it.
    Unreadable(Box<Identity>, Refusal),
    /// Something that it names is not there. If it stays away for a while, refuse the record.
    Missing(Refusal),
    /// Something is down. Ask again later.
    Unavailable(Error),
}

impl From<Refusal> for Unopened {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Opener {
    /// The topics to read, as the cluster names them.
    pub fn topics(&self) -> Vec<String> {
        let mut topics: Vec<_> = self.topics.keys().map(ToString::to_string).collect();
        topics.sort();
        topics
    }

    /// Judges one record. It calls the registry only for a schema that it has not seen.
    pub async fn open(&self, record: &Record, position: Position) -> Result<Opened, Unopened> {
        let (size, limit) = (record.size(), self.limits.record_bytes());
        if size > limit {
            let setting = "`Limits::max_record_bytes`";
            let detail = format!("it is {size} bytes, over the limit of {limit} ({setting})");
            return Err(Refusal::new(Reason::TooLarge, detail).into());
        }
        let arrival = Arrival {
            event: CloudEvent::parse(record)?,
            record,
            position,
            limits: &self.limits,
        };
        match self.topics.get(record.topic()) {
            Some(Topic::Governed) => self.governed.open(&arrival).await,
            Some(Topic::Foreign(routes)) => foreign::open(routes, &arrival).await,
            None => {
                let detail = format!("this consumer does not read {}", record.topic());
                Err(Refusal::new(Reason::WrongTopic, detail).into())
            }
        }
    }
}

/// A parsed record on its way through the checks.
struct Arrival<'a> {
    event: CloudEvent<'a>,
    record: &'a Record,
    position: Position,
    limits: &'a Limits,
}

/// The part of an [`Input`] that only the SDK uses.
pub trait Subscribe: Sized + Send + Sync + 'static {
    /// Declares that records of this type go to `route`.
    fn subscribe(to: &mut Subscriptions, route: usize);

    /// What the events that its handler emits inherit.
    fn cause(&self) -> Cause<'_>;

    /// Its source and id.
    fn identity(&self) -> &EventRef;
}
