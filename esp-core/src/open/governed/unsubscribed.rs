//! Types that have no handler. Most are skipped, but some must not pass in silence.

use std::sync::Arc;

use super::{Routes, Stream};
use crate::EventClass;
use crate::open::{Arrival, Opened, Unopened};
use crate::wire::{Attribute, Quoted, Reason, Refusal, read_metadata};

impl Routes {
    pub(super) async fn unsubscribed(
        &self,
        event_type: &str,
        arrival: &Arrival<'_>,
    ) -> Result<Opened, Unopened> {
        let stream = arrival.place.map(|place| &*place.stream);
        if let Some(stream) = stream
            && let Some(whole) = &stream.whole
        {
            return self.open_whole(stream, whole, arrival).await;
        }
        let class = (arrival.event.get(Attribute::Class)).and_then(EventClass::from_label);
        if let Some(stream) = stream {
            self.check_belongs(stream, event_type, class, arrival)?;
        }
        let unopened = match arrival.event.get(Attribute::Revises) {
            Some(original) if self.unrevised.contains(&original) => Unopened::Skipped,
            Some(original) => self.revision(event_type, original, arrival).await,
            None if class == Some(EventClass::Revision) => {
                let detail = "it is a revision with no `esprevises`";
                Refusal::new(Reason::BadAttribute, detail).into()
            }
            None => Unopened::Skipped,
        };
        // Its number is taken all the same, and to skip it would leave a gap.
        let is_numbered = arrival.event.get(Attribute::Sequence).is_some();
        match (unopened, stream.and_then(|it| Some((it, it.passing?)))) {
            (Unopened::Skipped, Some((stream, route))) if is_numbered => Ok(Opened {
                identity: self.verify_untyped(stream, arrival).await?.0,
                route,
                input: Arc::new(()),
            }),
            (unopened, _) => Err(unopened),
        }
    }

    fn check_belongs(
        &self,
        stream: &Stream,
        event_type: &str,
        class: Option<EventClass>,
        arrival: &Arrival<'_>,
    ) -> Result<(), Refusal> {
        let is_proposal =
            class == Some(EventClass::ProposedAction) || self.strays.contains(&event_type);
        if is_proposal && !stream.product.carries_proposals() {
            let detail = "it is a proposal, on a topic that is not for proposals";
            return Err(Refusal::new(Reason::WrongTopic, detail));
        }
        match arrival.event.get(Attribute::Source) {
            Some(source) if source != stream.source && source.starts_with("urn:esp:") => {
                let detail = format!(
                    "its source is {}, on a topic of {}: a stream processor must give its output \
                     headers of its own",
                    Quoted(source),
                    stream.source
                );
                Err(Refusal::new(Reason::WrongSource, detail))
            }
            _ => Ok(()),
        }
    }

    /// A revision is on its original's product, so the original's route can show it to be genuine.
    /// It then holds back its subject, whose later events would build on what it corrects.
    async fn revision(&self, event_type: &str, original: &str, arrival: &Arrival<'_>) -> Unopened {
        let route = self
            .types
            .get(original)
            .and_then(|majors| majors.values().next_back());
        if route.is_none() && !self.strays.contains(&original) {
            return Unopened::Skipped;
        }
        let fix = "add a handler for it, or call `.ignore_revisions`";
        let detail = format!("{} revises {original}: {fix}", Quoted(event_type));
        let refusal = Refusal::new(Reason::UnhandledRevision, detail);
        let (Some(route), Ok(mut metadata)) = (route, read_metadata(&arrival.event, None)) else {
            return refusal.into();
        };
        let expected = route.expected(EventClass::Revision);
        match self.verify(expected, &mut metadata, arrival).await {
            Ok(identity) => Unopened::Unreadable(identity.into(), refusal),
            Err(Unopened::Refused(_)) => refusal.into(),
            Err(other) => other,
        }
    }
}
