//! What followed from something that a test did.

use esp_avro::{Limits, Redacted};
use esp_core::__private::Subscriptions;
use esp_core::transport::{Position, Record};
use esp_core::{Access, Classification, Deployment, Envelope, Error, ErrorKind, Event};
use esp_outbox::DeadLetter;

use super::owners::at_once;

/// The events that were published, and the dead letters that were stored, while a
/// [`Sandbox`](crate::Sandbox) settled. The given events are not among them.
#[derive(Debug)]
pub struct Settled {
    deployment: Deployment,
    records: Vec<(Position, Record)>,
    dead_letters: Vec<DeadLetter>,
}

impl Settled {
    pub(super) fn new(
        deployment: &Deployment,
        records: Vec<(Position, Record)>,
        dead_letters: Vec<DeadLetter>,
    ) -> Self {
        Self {
            deployment: deployment.clone(),
            records,
            dead_letters,
        }
    }

    /// Checks that the events of type `E` are exactly `expected`, in order within each subject, and
    /// that there is no dead letter.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if not, with what was found.
    pub fn expect<E: Event>(&self, expected: impl IntoIterator<Item = E>) -> Result<&Self, Error> {
        let unmet = |message| Err(Error::new(ErrorKind::Invalid, message));
        if let Some(letter) = self.dead_letters.first() {
            let (topic, why) = (letter.record.topic(), &letter.refusal);
            return unmet(format!("a record of {topic} became a dead letter: {why}"));
        }
        let (found, expected) = (self.events::<E>()?, Vec::from_iter(expected));
        let found = by_subject(found.iter().map(Envelope::data));
        let expected = by_subject(expected.iter());
        if datums(&found)? == datums(&expected)? {
            return Ok(self);
        }
        let [expected, found] =
            [expected, found].map(|it| Vec::from_iter(it.into_iter().map(Redacted::new)));
        unmet(format!("expected {expected:#?}\nbut found {found:#?}"))
    }

    /// The events of type `E`, as a consumer would get them. Order holds within each subject.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if a consumer would refuse one.
    pub fn events<E: Event>(&self) -> Result<Vec<Envelope<E>>, Error> {
        let major = format!("{}.", E::CONTRACT.version().major());
        let is_one = |(_, record): &&(Position, Record)| {
            let header = |name| record.headers().get(name).unwrap_or_default();
            header("ce_type") == E::CONTRACT.name().as_bytes()
                && header("ce_espversion").starts_with(major.as_bytes())
        };
        open(&self.deployment, self.records.iter().filter(is_one))
    }

    /// Every record, whatever its type.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().map(|(_, record)| record)
    }

    /// The dead letters of every consumer that are new or failed again, with the events newly held
    /// behind them.
    pub fn dead_letters(&self) -> &[DeadLetter] {
        &self.dead_letters
    }
}

/// Opens records as a consumer that may read anything would.
pub(crate) fn open<'a, E: Event>(
    deployment: &Deployment,
    records: impl Iterator<Item = &'a (Position, Record)>,
) -> Result<Vec<Envelope<E>>, Error> {
    let mut subscriptions = Subscriptions::new(deployment);
    subscriptions.add::<Envelope<E>>();
    subscriptions.access(full_access::<E>());
    let opener = subscriptions.finish()?;
    let refused = |why| {
        Error::new(
            ErrorKind::Invalid,
            format!("cannot read {}: {why}", E::CONTRACT.name()),
        )
    };
    let mut events = Vec::new();
    for (position, record) in records {
        match at_once(async { Ok(opener.open(record, *position).await) })? {
            Ok(opened) => events.extend(opened.into_input()),
            Err(unopened) => unopened
                .into_refusal()?
                .map_or(Ok(()), |why| Err(refused(why)))?,
        }
    }
    Ok(events)
}

pub(super) fn full_access<E: Event>() -> Access {
    let purpose = E::CONTRACT.product().purposes().first();
    Access::new(*purpose.unwrap_or(&"testing"), Classification::Restricted)
}

fn by_subject<'a, E: Event>(events: impl Iterator<Item = &'a E>) -> Vec<&'a E> {
    let mut events = Vec::from_iter(events);
    events.sort_by_cached_key(|event| event.subject());
    events
}

/// Events are compared as they would be written, so they need no `PartialEq`.
fn datums<E: Event>(events: &[&E]) -> Result<Vec<u8>, Error> {
    let mut datums = Vec::new();
    for event in events {
        let written = esp_avro::encode(*event, &mut datums, usize::MAX, &Limits::default());
        written.map_err(|cause| {
            Error::new(ErrorKind::Invalid, "an expected event is invalid").caused_by(cause)
        })?;
    }
    Ok(datums)
}
