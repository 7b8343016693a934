//! An event on its way out.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;

use chrono::{DateTime, Utc};

use super::Deferred;
use super::sealing::{Body, Sealed, Unpublished};
use crate::class::{Direct, Signable};
use crate::envelope::Cause;
use crate::replaying::refuse_in_replay;
use crate::transport::{Publish, Record};
use crate::wire::check_new_text;
use crate::{Actor, Classification, Error, Event, EventRef, Evidence, Metadata};

/// An event that is ready to be enqueued, emitted or published. Its methods adjust the envelope.
#[must_use = "a draft goes nowhere until it is enqueued, emitted or published"]
pub struct Draft<E = AnyEvent> {
    event_type: &'static str,
    body: Result<Box<Body>, Error>,
    /// The replay's guard where it was made. A handler may hand it to another thread, as a blocking driver needs.
    guard: Result<(), Error>,
    event: PhantomData<fn() -> E>,
}

/// Stands for the event type of a [`Draft`] that was [erased](Draft::erase).
#[derive(Debug)]
pub enum AnyEvent {}

impl<E> Draft<E> {
    pub(crate) fn new(event_type: &'static str, body: Result<Box<Body>, Error>) -> Self {
        Self {
            event_type,
            body,
            guard: refuse_in_replay(),
            event: PhantomData,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Metadata)) -> Self {
        if let Ok(body) = &mut self.body {
            change(&mut body.metadata);
        }
        self
    }

    /// Makes a change that can leave the draft invalid.
    pub(super) fn try_with(mut self, change: impl FnOnce(&mut Body) -> Result<(), Error>) -> Self {
        self.body = (self.body).and_then(|mut body| change(&mut body).map(|()| body));
        self
    }

    /// Says who caused the event, in place of the producer's own actor.
    pub fn actor(self, actor: Actor) -> Self {
        self.with(|event| event.actor = actor)
    }

    /// Says for whom the actor acts, in the extension `onbehalfof`. That person cannot approve it.
    pub fn on_behalf_of(self, person: &Actor) -> Self {
        self.extension(Metadata::ON_BEHALF_OF, person.to_string())
    }

    /// Says when it happened, if not just now.
    pub fn occurred_at(self, time: DateTime<Utc>) -> Self {
        self.with(|event| event.occurred_at = time)
    }

    /// Says when it stops being relevant.
    pub fn expires_at(self, time: DateTime<Utc>) -> Self {
        self.with(|event| event.expires_at = Some(time))
    }

    /// Gives the subject's version in the owner's store, after this change.
    pub fn sequence(self, sequence: u64) -> Self {
        self.with(|event| event.sequence = Some(sequence))
    }

    /// Says in which epoch the [sequence](Self::sequence) counts. The default is 0.
    ///
    /// Raise it when the owner's numbers begin again, as after a restore, and give it to every
    /// event from then on. To a consumer that reads in sequence, a higher epoch starts the subject
    /// anew at any number, and an event of a lower one is older whatever its number.
    pub fn sequence_epoch(self, epoch: u32) -> Self {
        self.with(|event| event.sequence_epoch = epoch)
    }

    /// Adds something that supports the event.
    pub fn evidence(self, evidence: impl Into<Evidence>) -> Self {
        self.with(|event| event.evidence.push(evidence.into()))
    }

    /// Adds to a derived event's lineage, and makes it at least as classified as `source`. A
    /// handler's `emit` does this by itself for the event in hand.
    ///
    /// The source's type must be one that the product is declared to be `derived_from`.
    pub fn derived_from(self, source: &Metadata) -> Self {
        self.try_with(|body| body.derive_from(source))
    }

    /// Marks it as a ruling, so that its verdict can be counted once it has committed.
    pub(crate) fn rules(mut self, action: &'static str, verdict: crate::Verdict) -> Self {
        if let Ok(body) = &mut self.body {
            body.verdict = Some((action, verdict));
        }
        self
    }

    /// Takes all that an event inherits from the one whose handler emitted it.
    pub(crate) fn emitted_for(self, event: &Metadata) -> Self {
        let is_source = self.body.as_ref().is_ok_and(|body| body.takes(event));
        match is_source {
            true => self.caused_by(event).derived_from(event),
            false => self.caused_by(event),
        }
    }

    /// Raises the event's classification above its product's. It cannot be lowered.
    pub fn classification(self, at_least: Classification) -> Self {
        self.with(|event| event.classification = event.classification.max(at_least))
    }

    /// Names the business flow that the event belongs to.
    pub fn correlation_id(self, id: impl Into<String>) -> Self {
        self.with(|event| event.correlation_id = Some(id.into()))
    }

    /// Takes causation, correlation and trace from an earlier event. A handler's `emit` does this
    /// by itself.
    pub fn caused_by(self, cause: &Metadata) -> Self {
        self.follow(cause.as_cause())
    }

    #[doc(hidden)]
    pub fn follow(self, cause: Cause<'_>) -> Self {
        self.with(|event| event.follow(cause))
    }

    /// Continues a W3C trace. A value that is empty or unusable is left out, and fails nothing.
    pub fn trace(self, traceparent: impl Into<String>, tracestate: Option<String>) -> Self {
        self.with(|event| {
            let usable = |text: &String| check_new_text("", text).is_ok();
            event.traceparent = Some(traceparent.into()).filter(usable);
            event.tracestate = tracestate
                .filter(usable)
                .filter(|_| event.traceparent.is_some());
        })
    }

    /// Adds a CloudEvents extension of your own. Its name is lower-case letters and digits.
    pub fn extension(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|event| drop(event.extensions.insert(name.into(), value.into())))
    }

    /// Forgets the event's Rust type, so that drafts of several types fit in one collection.
    pub fn erase(self) -> Draft {
        Draft {
            event_type: self.event_type,
            body: self.body,
            guard: self.guard,
            event: PhantomData,
        }
    }

    /// Checks the envelope and gives the final bytes.
    #[doc(hidden)]
    pub async fn seal(self) -> Result<Sealed, Error> {
        let sealed = match self.guard.and(refuse_in_replay()).and(self.body) {
            Ok(body) => body.seal().await,
            Err(error) => Err(error),
        };
        sealed.map_err(|error| error.during(format_args!("cannot publish {}", self.event_type)))
    }

    /// Checks the envelope, and gives the bytes that are to be stamped and signed later.
    #[doc(hidden)]
    pub fn defer(self) -> Result<Deferred, Error> {
        let deferred = self
            .guard
            .and(refuse_in_replay())
            .and(self.body)
            .and_then(|body| body.defer());
        deferred.map_err(|error| error.during(format_args!("cannot schedule {}", self.event_type)))
    }

    /// Checks the envelope and says what would be published.
    #[doc(hidden)]
    pub fn preview(self) -> Result<Unpublished, Error> {
        let preview = self.body.and_then(|body| body.preview());
        preview.map_err(|error| error.during(format_args!("cannot publish {}", self.event_type)))
    }
}

impl<E: Event> Draft<E> {
    /// Signs a proposal without publishing it, to hand to a ruler in a request. The ruling will
    /// carry it into the log.
    ///
    /// # Errors
    ///
    /// If it is invalid or too large, or the signer fails.
    pub async fn sign(self) -> Result<Record, Error>
    where
        E::Class: Signable,
    {
        Ok(self.seal().await?.into_newest())
    }

    /// Publishes at once, with no outbox, and waits for the broker's acknowledgement.
    ///
    /// This is for observations and other events that report no transaction. If the process
    /// dies first, the event is lost.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the event is invalid or too large. After
    /// [`Unavailable`](crate::ErrorKind::Unavailable) it may or may not be in the log, and a new draft
    /// is a new event.
    // Boxed, because the compiler reports an unmet bound of an `async fn` three times.
    pub fn publish<'a>(
        self,
        publisher: &'a impl Publish,
    ) -> Pin<Box<dyn Future<Output = Result<EventRef, Error>> + Send + 'a>>
    where
        E::Class: Direct,
    {
        Box::pin(async move {
            let sealed = self.seal().await?;
            for record in &sealed.records {
                publisher.publish(record).await?;
            }
            Ok(sealed.identity)
        })
    }
}

impl<E> fmt::Debug for Draft<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft")
            .field("metadata", &self.body.as_ref().map(|body| &body.metadata))
            .finish_non_exhaustive()
    }
}
